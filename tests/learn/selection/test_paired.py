"""What the evaluation of a network counts, allows for and chooses."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.pytrees import packed, unpacked
from jaxpoac.learn.search import Best
from jaxpoac.learn.selection.paired import winner
from jaxpoac.learn.selection.scores import Scores

pytestmark = pytest.mark.usefixtures("quick_compilation")
HORIZON = 128


def step(rules, key, state, action):
    """With some `chance` an episode pays `rare` and lasts `length` steps. Else it lasts one."""
    chance, rare, length = rules
    odd, time = state
    usual_key, odd_key = jax.random.split(key)
    odd = jnp.where(time == 0, jax.random.bernoulli(odd_key, chance), odd)
    reward = jnp.where(odd, rare / length, jax.random.bernoulli(usual_key, 0.9))
    return (odd, time + 1), 0, reward, ~odd | (time + 1 >= length)


def reset(key):
    return (False, 0), 0


def runs(count, chance, rare, length, trains=True):
    """The budget leaves the measurement just twice `HORIZON` steps of 2 environments."""
    rules = jax.tree_util.Partial(step, jnp.float32([chance, rare, length]))
    env = jaxpoac.make_env(reset, rules, horizon=HORIZON, actions=2, observations=1)
    learner = jaxpoac.ppo(env, memory=0, width=2, steps=10_000, epochs=1, minibatches=1)
    assert learner.budget.measured == learner.budget.winner_rounds == 2
    first = jnp.int32(0 if trains else learner.budget.learning_rounds)
    states = (learner.init(jax.random.key(seed))._replace(round=first) for seed in range(count))
    results = [learner.result(learner.advance(state, learner.rounds)) for state in states]
    estimates, intervals = zip(*((own.estimate, own.interval) for own in results), strict=True)
    return np.array(estimates), np.array(intervals), chance * rare + 0.9 * (1 - chance)


def covered(intervals, value):
    return np.mean((intervals[:, 0] <= value) & (value <= intervals[:, 1]))


def test_short_episodes_under_a_long_horizon_all_count():
    _, intervals, value = runs(40, 0, 0, 1)
    assert covered(intervals, value) >= 0.9
    # The 512 episodes have a standard error of 0.013.
    assert 0.04 < np.ptp(intervals, axis=1).min() <= np.ptp(intervals, axis=1).max() < 0.08


@pytest.mark.parametrize(("chance", "length"), [(0.2, HORIZON), (0.2, 20), (0.02, 100)])
def test_short_episodes_are_not_favoured_over_long_ones(chance, length):
    estimates, _, value = runs(400, chance, -10, length, trains=False)
    assert abs(estimates.mean() - value) < 3 * estimates.std() / 400**0.5


def test_the_interval_allows_for_a_penalty_that_only_training_met():
    estimates, intervals, value = runs(40, 5e-4, -1e5, 1)
    assert np.median(estimates) > 0.8 and value < -49
    assert covered(intervals, value) >= 0.9


@pytest.mark.parametrize(
    ("lead", "own_noise", "shift", "wins"),
    [
        (0, 0, 0, False),
        (0.1, 0, 0, True),
        (0.1, 0, 1e5, True),
        (0.3, 1, 0, False),
        (0.4, 1, 0, True),
    ],
)
def test_a_lead_must_pass_its_own_error_and_not_the_luck_that_both_met(
    lead, own_noise, shift, wins
):
    """Over 10 environments, a lead that varies by ±1 has a standard error of a third."""
    shared = shift + 1000 * np.random.default_rng(0).normal(size=10)
    returns = np.float32([shared, shared + lead + own_noise * (-1) ** np.arange(10), shared - 1])
    assert winner(Scores(np.ones_like(returns), returns, 0 * returns)) == wins


@pytest.mark.parametrize(("lead", "wins"), [(0.9, 0), (1.1, 1)])
def test_a_candidate_that_draws_must_also_make_up_for_a_reward_that_it_may_have_missed(lead, wins):
    """Ten episodes have a deviation of 10, and the lead shows no error."""
    returns = np.float32([[0], [lead]]) + 10 * (-1) ** np.arange(10, dtype=np.float32)
    assert winner(Scores(np.ones_like(returns), returns, 0 * returns)) == wins


def bandit(key, state, action):
    return state, 0, action + 100 * jax.random.normal(key)


def compared(earlier, last):
    """The result of a run of `ppo`, whose two policies have these logits for the better action."""
    env = jaxpoac.make_env(lambda key: (0, 0), bandit, horizon=1, actions=2, observations=1)
    learner = jaxpoac.ppo(env, memory=0, width=2, steps=10_000, epochs=1, minibatches=1)
    state = learner.init(jax.random.key(0))

    def leaning(logit):
        variables = jax.tree.map(lambda leaf: leaf, state.search.variables)
        variables["network"]["params"]["last"]["bias"] = jnp.float32([0, logit, 0])
        return state.search._replace(variables=variables)

    best = Best(packed(learner.search.policy(leaning(earlier))), jnp.float32(0))
    state = state._replace(
        round=jnp.int32(learner.budget.learning_rounds),
        search=leaning(last),
        selection=dataclasses.replace(state.selection, earlier=best),
    )
    result = learner.result(learner.advance(state, learner.rounds))
    action = result.policy.act(jax.random.key(0), 0, result.policy.memory.first(np.zeros(1, int)))
    return result.finalist, int(action[0])


def test_the_better_of_the_last_and_the_earlier_policy_is_returned_through_any_shared_noise():
    assert compared(earlier=1, last=-1) == ("earlier-likeliest", 1)
    assert compared(earlier=-1, last=1) == compared(earlier=1, last=1) == ("greedy-likeliest", 1)


@pytest.mark.parametrize(
    ("horizon", "means", "best"),
    [(1, (0, 1, 5, 2, 0), 2), (24, (0, 1, 2, 3, 4, 5, 6, 4, 0, 0, 0), 5)],
    ids=["short episodes", "episodes of three rounds"],
)
def test_the_earlier_policy_is_the_one_that_opened_the_best_span(horizon, means, best):
    """The one that closed it may already have forgotten how an episode begins."""
    env = jaxpoac.outside_env(horizon=horizon, actions=2, observations=1)
    learner = jaxpoac.ppo(env, memory=0, width=2, steps=10_000, batch=4, rollout_length=8)
    state, rng, played = learner.init(jax.random.key(0)), np.random.default_rng(0), []
    for mean in means:
        played.append(state.search.variables["network"])
        actions = rng.integers(2, size=(8, 4))
        answer = {"observations": np.zeros((9, 4), int), "actions": actions}
        state, _ = learner._tell_unaudited(state, **answer, rewards=mean + 0.1 * actions)
    earlier = unpacked(state.selection.earlier.policy, learner.search.policy(state.search))
    kept = earlier.variables["params"]["last"]["bias"]
    same = [bool((own["params"]["last"]["bias"] == kept).all()) for own in played]
    assert np.flatnonzero(same).tolist() == [best]


def test_provables_interval_allows_for_what_its_probes_met():
    def pay(key, state, action):
        return state, 0, -1000.0 * action

    env = jaxpoac.make_env(lambda key: (0, 0), pay, horizon=2, actions=2, observations=1)
    classes = {"policies": np.float32([[[1, 0]]]), "critics": np.zeros((1, 1))}
    result = jaxpoac.provable(env, steps=2000, **classes).run(jax.random.key(0))
    assert (result.estimate, result.standard_error, result.return_range) == (0, 0, 1000)
    assert result.interval[0] < -1

"""What the evaluation of a network counts, allows for and chooses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac.learn.actor_critic.penalties import Penalties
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
    """The budget leaves each phase of the evaluation just `HORIZON` steps of 4 environments."""
    rules = jax.tree_util.Partial(step, jnp.float32([chance, rare, length]))
    env = jaxpoac.make_env(reset, rules, horizon=HORIZON, actions=2, observations=1)
    learner = jaxpoac.ppo(env, memory=0, width=2, steps=10_000, epochs=1, minibatches=1)
    assert learner.budget.evaluation_rounds == 1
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
    ("lost", "finalist"),
    [
        ([[0, 0], [0, 0]], "greedy-likeliest"),
        ([[100, 100], [0, 0]], "optimistic-likeliest"),
        # The greedy head met the penalty only by straying from its likeliest actions.
        ([[100, 0], [0, 0]], "greedy-likeliest"),
        ([[100, 100], [200, 200]], "greedy-likeliest"),
    ],
)
def test_a_candidate_answers_for_the_penalties_of_its_head(lost, finalist):
    """In 100 episodes each, the greedy head's candidates earned 20 and the others 10."""
    learner = jaxpoac.actor_critic(jaxpoac.load("tiger"), memory=0, width=2)
    state = learner.init(jax.random.key(0))
    ones, lost = jnp.ones_like(state.selection.scores.mean), jnp.float32(lost)
    scores = Scores(100 * ones, jnp.float32([20, 20, 10, 10, 0]) * ones, ones)
    penalties = Penalties(
        jnp.full(3, 500.0), *(jnp.pad(x, ((0, 1), (0, 0))) for x in [500 * lost] * 2)
    )
    state = state._replace(
        round=jnp.int32(learner.rounds),
        search=state.search._replace(penalties=penalties),
        selection=state.selection._replace(scores=scores),
    )
    assert learner.result(state).finalist == finalist


def test_penalties_are_summed_by_head_and_by_kind_of_action():
    rng = np.random.default_rng(0)
    excess, head = np.float32(rng.normal(size=(6, 5, 3))), rng.integers(3, size=(6, 5))
    typical, ends = rng.random((2, 6, 5)) < 0.5
    found = Penalties.blank(3).after(excess, head[..., None] == np.arange(3), typical, ends)
    for candidate, (usual, worst) in enumerate(found.by_candidate()):
        own = head == candidate // 2
        lost = excess[..., candidate // 2][own & (typical | (candidate % 2 == 0))].clip(0)
        assert (usual, worst) == pytest.approx((lost.sum() / (own & ends).sum(), lost.max()))


def test_provables_interval_allows_for_what_its_probes_met():
    def pay(key, state, action):
        return state, 0, -1000.0 * action

    env = jaxpoac.make_env(lambda key: (0, 0), pay, horizon=2, actions=2, observations=1)
    classes = {"policies": np.float32([[[1, 0]]]), "critics": np.zeros((1, 1))}
    result = jaxpoac.provable(env, steps=2000, **classes).run(jax.random.key(0))
    assert (result.estimate, result.standard_error, result.return_range) == (0, 0, 1000)
    assert result.interval[0] < -1

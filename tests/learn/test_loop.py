import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxpoac
from jaxpoac import InputError, Status, exact
from jaxpoac.learn.search import Measurement
from jaxpoac.learn.selection.episode_budget import divide_budget
from jaxpoac.learn.selection.halving import Halving, first_standings

pytestmark = pytest.mark.usefixtures("quick_compilation")
MODEL = jaxpoac.load("random:horizon=3")
CLASSES = {"policies": np.full((1, 5, 3), 1 / 3), "critics": np.zeros((1, 5))}
LEARNERS = {
    "linear": jaxpoac.provable(MODEL, steps=20_000),
    "grid": jaxpoac.provable(MODEL, steps=20_000, **CLASSES),
    "ucbvi": jaxpoac.ucbvi(MODEL, steps=20_000),
}


@pytest.mark.parametrize("output", ["best", "mixture"])
def test_the_interval_covers_the_exact_value(output):
    learner = jaxpoac.provable(MODEL, steps=20_000, output=output)
    results = [learner.run(jax.random.key(seed)) for seed in range(100)]
    values = np.array([exact.value(MODEL, result.policy) for result in results])
    low, high = np.array([result.interval for result in results]).T
    assert ((low <= values) & (values <= high)).mean() >= 0.92
    assert (high - low).max() < (values.mean() - exact.uniform_value(MODEL))


def test_chunks_reach_the_result_of_one_run_and_stop_there():
    learner, key = LEARNERS["linear"], jax.random.key(3)
    state = learner.init(key)
    for count in (1, 7, 10_000, 5):
        state = learner.advance(state, count)
    whole, chunked = learner.run(key), learner.result(state)
    assert state.round == learner.rounds
    np.testing.assert_array_equal(whole.policy.probs, chunked.policy.probs)
    np.testing.assert_allclose(whole.history[:5], chunked.history[:5], rtol=1e-5)
    np.testing.assert_array_equal(
        whole.history.env_steps, 3 * learner.batch * np.arange(1, learner.rounds + 1)
    )


@pytest.mark.parametrize(
    ("build", "settings", "idle"),
    [
        (jaxpoac.provable, {"radius": 0.1}, "radius"),
        (jaxpoac.provable, CLASSES | {"optimism": 5.0}, "optimism"),
        (jaxpoac.provable, CLASSES | {"optimism": 5.0, "search": "chain"}, "optimism"),
        (jaxpoac.provable, {"radius": "theorem", "future": 2}, "radius"),
        (jaxpoac.disprovable, {"radius": "theorem"}, "radius"),
        (jaxpoac.disprovable, CLASSES | {"optimism": 0}, "optimism"),
    ],
)
def test_a_setting_of_another_search_is_refused(build, settings, idle):
    with pytest.raises(jaxpoac.InputError, match=f"`{idle}` does not apply to `search"):
        build(MODEL, **settings)


def faulty_reset(faults, key):
    return faults, jnp.int32(0)


def faulty_step(key, faults, action):
    rare = jax.random.uniform(key) < 0.002
    return faults, jnp.where(rare, faults[0], action), jnp.where(rare, faults[1], 1.0 * action)


def faulty(observation, reward):
    """One step in five hundred gives this observation and reward."""
    reset = jax.tree_util.Partial(faulty_reset, (jnp.int32(observation), jnp.float32(reward)))
    return jaxpoac.make_env(reset, faulty_step, horizon=3, actions=2, observations=2)


@pytest.mark.parametrize(
    ("observation", "reward", "status"),
    [
        (1, 0.0, Status.OK),
        (1, np.nan, Status.NONFINITE_REWARD),
        (1, -np.inf, Status.NONFINITE_REWARD),
        (2, 0.0, Status.INVALID_OBSERVATION),
        (-1, 0.0, Status.INVALID_OBSERVATION),
    ],
)
def test_a_faulty_environment_stops_the_run_with_a_status(observation, reward, status):
    result = jaxpoac.provable(faulty(observation, reward), steps=20_000).run(jax.random.key(0))
    assert result.status == status
    assert (result.env_steps < 10_000) == (status != Status.OK)
    np.testing.assert_allclose(result.policy.probs.sum(axis=-1), 1)


@settings(max_examples=200)
@given(
    name=st.sampled_from(list(LEARNERS)),
    steps=st.integers(18, 10**4) | st.integers(18, 2**31 - 1),
    halving=st.booleans(),
)
def test_a_budget_is_never_exceeded_and_mostly_used(name, steps, halving):
    search = LEARNERS[name].search
    budget = divide_budget(search, 3, steps, None, None, halving)
    learning, evaluating = (9, 12) if name == "grid" else (3, 3)
    used = budget.batch * (budget.learning_rounds * learning + budget.halving.rounds * evaluating)
    assert 0.6 * steps < used <= steps


def test_set_sizes_are_kept_or_refused():
    learner = jaxpoac.provable(MODEL, batch=10, rounds=20)
    assert (learner.batch, learner.rounds) == (10, 20)
    with pytest.raises(InputError, match="steps is 599, too few for 20 rounds"):
        jaxpoac.provable(MODEL, batch=10, rounds=20, steps=599)


@given(st.permutations(range(4)), st.integers(7, 12))
def test_halving_ends_by_measuring_the_best_candidate(values, rounds):
    halving, standings = Halving.within(rounds, 4), first_standings(4)
    played = []
    for index in range(rounds):
        played.append(values[standings.order[halving.stage(index)[2]]])
        standings = halving.record(
            standings, index, Measurement(played[-1] - 10.0, 0.5, np.array([-20, 20]))
        )
    assert halving.rounds == rounds and sorted(played[:4]) == [0, 1, 2, 3]
    assert played[-halving.measuring_rounds :] == [3] * halving.measuring_rounds
    assert values[standings.order[0]] == 3


@pytest.mark.parametrize(("lead", "winner"), [(0.4, 0), (0.6, 1)])
def test_a_challenger_must_overcome_the_favourites_head_start(lead, winner):
    halving, standings = Halving.within(3, 2), first_standings(2)
    for index, mean in enumerate([0.0, lead]):
        standings = halving.record(standings, index, Measurement(mean, 0.5, np.array([-20, 20])))
    assert standings.order[0] == winner


def test_a_mixture_cut_short_holds_only_policies_that_played():
    learner = jaxpoac.provable(MODEL, steps=20_000, output="mixture")
    state = learner.advance(learner.init(jax.random.key(0)), 4)
    result, played = learner.result(state), exact.value(MODEL, state.selection.kept)[:4]
    assert exact.value(MODEL, result.policy) == pytest.approx(played.mean(), abs=0.01)
    assert result.estimate == pytest.approx(
        np.mean(state.history.measured_return[:4].tolist()), abs=0.01
    )
    copies = (result.policy.components.probs[:, None] == state.selection.kept.probs[None, :4]).all(
        (2, 3, 4)
    )
    assert copies.any(axis=1).all() and np.ptp(np.asarray(copies).sum(axis=0)) <= 1

import dataclasses

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, Status, exact
from jaxpoac.learn.provable.losses.radii import make_radius

pytestmark = pytest.mark.usefixtures("quick_compilation")
CHANCES = np.array([0.5, 0.4999, 0.0001])
RARE = jaxpoac.make_tabular(
    np.broadcast_to(CHANCES, (3, 2, 3)),
    np.ones((3, 1)),
    [[1, 0], [1, 0], [-3000] * 2],
    CHANCES,
    horizon=4,
)


def runs(env, count=1, **settings):
    learner = jaxpoac.ucbvi(env, steps=2_000, **settings)
    return jax.lax.map(learner.run, jax.random.split(jax.random.key(0), count))


def covered(model, results):
    values, (low, high) = exact.value(model, results.policy), np.asarray(results.interval, float).T
    return np.mean((low <= values) & (values <= high))


def test_bounds_on_the_reward_cover_a_penalty_that_was_never_seen():
    bounded, bare = runs(RARE, 400), runs(RARE.simulator(), 400)
    assert bounded.interval_is_proven.all() and covered(RARE, bounded) >= 0.95
    assert not bare.interval_is_proven.any() and covered(RARE, bare) < 0.5
    np.testing.assert_array_equal(bounded.policy.probs, bare.policy.probs)


def test_the_proven_width_is_the_lesser_of_two_textbook_bounds():
    learner = jaxpoac.ucbvi(RARE.simulator(), steps=2_000, min_reward=-3000, max_reward=1)
    result = learner.run(jax.random.key(0))
    count, span = learner.budget.halving.measuring_rounds * learner.batch, 4 * 3001
    # With this little variance, Bernstein's bound is all but its second term.
    half = span * min(np.sqrt(np.log(4 / 0.05) / 2 / count), 7 * np.log(8 / 0.05) / 3 / (count - 1))
    assert result.estimate - result.interval[0] == pytest.approx(half, rel=1e-3)
    assert result.interval[1] == pytest.approx(4, abs=0.05)


def test_bounds_that_a_return_breaks_prove_nothing():
    learner = jaxpoac.ucbvi(RARE.simulator(), steps=2_000, min_reward=0, max_reward=0.5)
    assert not learner.run(jax.random.key(0)).interval_is_proven


@pytest.mark.parametrize("known", [True, False])
def test_rounding_is_allowed_for_and_overflow_is_no_success(known):
    def steady(*rewards):
        model = dataclasses.replace(RARE, reward=np.repeat(rewards, 2).reshape(3, 2), discount=0.9)
        return model, runs(model if known else model.simulator())

    model, results = steady(0.1, 0.1, 0.1)
    assert covered(model, results) == 1 and np.ptp(results.interval) < 1e-5
    model, results = steady(1e25, -1e25, 0)
    assert covered(model, results) == 1 and np.isfinite(results.interval).all()
    results = steady(9e37, -9e37, 0)[1]
    assert np.isfinite(results.interval).all() or results.status[0] != Status.OK


@pytest.mark.parametrize("bounds", [(0, None), (1, 0), (0, np.inf), (np.nan, 1), ("0", 1)])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(InputError, match="min_reward"):
        jaxpoac.provable(RARE, min_reward=bounds[0], max_reward=bounds[1])


@pytest.mark.parametrize("setting", [{"delta": 1e-50}, {"optimism": 1e-50}, {"optimism": 1e50}])
def test_what_float32_cannot_hold_is_refused(setting):
    with pytest.raises(jaxpoac.InputError, match="float32"):
        jaxpoac.provable(jaxpoac.load("lock"), **setting)


def test_the_least_delta_gives_a_finite_radius():
    radius = make_radius("studentized", np.float32(1e-37))
    assert 13 < radius.terms(100.0, 1e6, 4, 1.0, 1.0)[0] < 15

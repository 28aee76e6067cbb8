import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.learn.actor_critic.baseline import Baseline
from tests.learn.actor_critic.rollouts import times

pytestmark = pytest.mark.usefixtures("quick_compilation")


@given(st.integers(0, 999), st.sampled_from([1, 0.9, 0.5, 1e-20, 0]))
def test_every_return_falls_by_the_same_sum_however_early_its_episode_ends(seed, discount):
    """The table holds five steps, some of them unknown, and episodes last up to eight."""
    rng = np.random.default_rng(seed)
    levels = np.float32(np.where(rng.random(5) < 0.3, np.nan, 10 * rng.normal(size=5)))
    baseline = Baseline(None, levels, np.float32(7), np.int32(8))
    time, ends = times(rng.permutation(8) + 1)
    reward = np.float32(rng.normal(size=len(time)))
    rows = (own[:, None] for own in (reward, time, ends))
    centred = jax.jit(Baseline.centred)(baseline, *rows, np.float32(discount))[:, 0]
    falls = np.add.reduceat(discount**time * (reward - centred), np.flatnonzero(time == 0))
    wanted = discount ** np.arange(8) @ np.append(np.nan_to_num(levels, nan=7), [7] * 3)
    np.testing.assert_allclose(falls, wanted, atol=1e-3)


def after(baseline, reward, lengths):
    time, ends = (np.tile(own[:, None], 16) for own in times(lengths))
    reward = np.float32(np.broadcast_to(reward, time.shape))
    return jax.jit(Baseline.after)(baseline, reward, time, ends, ends & False, max(lengths), 0.1)


def test_a_level_ignores_a_minority_and_drops_a_majority_that_has_gone():
    costly = -1e9 * (np.arange(16) < np.array([[5], [12], [0]]))
    baseline = after(Baseline.blank(4, 16), 2 + costly, [3])
    np.testing.assert_equal(np.asarray(baseline.levels), [2, -1e9, 2, np.nan])
    assert after(baseline, 2, [3]).levels[:3].tolist() == [2] * 3


def test_what_an_early_end_pays_sets_no_level():
    baseline = after(Baseline.blank(3, 16), np.array([[1], [1], [5], [1], [9]]), [3, 2])
    assert baseline.levels.tolist() == [1, 1, 5] and baseline.usual == 1

import jax
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.learn.selection.scores import Scores, winner


@given(st.integers(0, 99))
def test_joined_scores_are_those_of_all_the_returns(seed):
    rng = np.random.default_rng(seed)
    returns, counted = np.float32(1e3 + rng.normal(size=(2, 5, 4))), rng.random((2, 1, 5, 4)) < 0.6
    scores = Scores.of(returns[0], counted[0]).joined(Scores.of(returns[1], counted[1]))
    kept = np.float64(returns[counted[:, 0]])
    assert scores.mean[0] == pytest.approx(kept.mean())
    assert scores.standard_error[0] == pytest.approx(scipy.stats.sem(kept), rel=1e-3)


@pytest.mark.parametrize(
    ("leads", "errors", "handicap", "wins"),
    [
        ([2.7] * 3, [[1, 1]] * 3, 0, False),
        ([2.9] * 3, [[1, 1]] * 3, 0, True),
        ([2.9] * 3, [[1, 1]] * 3, 0.2, False),
        # The lengths' noise hides a lead that shows without the shift, unless it is truly behind.
        ([-50, 3, 3], [[100, 100], [1, 1], [1, 1]], 0, True),
        ([-300, 3, 3], [[100, 100], [1, 1], [1, 1]], 0, False),
        # One huge penalty raises the favourite's error by as much as it lowers its mean.
        ([1e6, 1e6, 1], [[1e6, 1], [1e6, 1], [1, 1]], 0, True),
    ],
)
def test_with_large_rewards_the_favourite_loses_only_to_a_clear_lead(leads, errors, handicap, wins):
    assert challenger_wins(leads, errors, handicap, reward_range=1e7) == wins


@pytest.mark.parametrize(
    ("leads", "errors", "wins"),
    [
        ([1.3] * 3, [[1, 1]] * 3, False),
        ([1.5] * 3, [[1, 1]] * 3, True),
        # Against the returns without their shift, only a clear lead in the true ones counts.
        ([270, -3, -3], [[100, 100], [1, 1], [1, 1]], False),
        ([290, -3, -3], [[100, 100], [1, 1], [1, 1]], True),
        ([-270, 3, 3], [[100, 100], [1, 1], [1, 1]], True),
    ],
)
def test_with_small_rewards_a_likely_lead_is_enough(leads, errors, wins):
    assert challenger_wins(leads, errors, 0, reward_range=0.9) == wins


def challenger_wins(leads, errors, handicap, reward_range):
    means = np.stack([np.zeros(3), leads], axis=1)
    scores = Scores(np.full((3, 2), 2.0), means, 2 * np.square(errors, dtype=float))
    return jax.jit(winner, static_argnums=3)(scores, np.array([0, handicap]), reward_range, (0, 1))

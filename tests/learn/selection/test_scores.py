import jax
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.learn.selection.scores import Scores


@given(st.integers(0, 99))
def test_joined_scores_are_those_of_all_the_returns(seed):
    rng = np.random.default_rng(seed)
    returns, counted = np.float32(1e3 + rng.normal(size=(2, 5, 4))), rng.random((2, 1, 5, 4)) < 0.6
    scores = Scores.of(returns[0], counted[0]).joined(Scores.of(returns[1], counted[1]))
    kept = np.float64(returns[counted[:, 0]])
    assert scores.mean[0] == pytest.approx(kept.mean())
    assert scores.standard_error[0] == pytest.approx(scipy.stats.sem(kept), rel=1e-3)


def test_pooled_scores_are_the_jackknifes():
    groups = [np.random.default_rng(size).normal(size, size=size) for size in (2, 3, 7)]
    rows = [(len(own), own.mean(), len(own) * own.var()) for own in groups] + [(0, 0, 0)]
    found, every = Scores(*jax.numpy.float32(rows).T).pooled(), np.concatenate(groups)
    without = [(every.sum() - own.sum()) / (len(every) - len(own)) for own in groups]
    assert found.mean == pytest.approx(3 * every.mean() - 2 * np.mean(without), rel=1e-5)
    assert found.standard_error == pytest.approx(scipy.stats.sem(every), rel=1e-5)

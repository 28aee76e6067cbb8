"""Advantages and returns, against sums written out."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.learn.actor_critic.targets import best_returns, explained_variance, gae, standardized


def column(*values):
    return np.array(values)[:, None]


@given(st.integers(0, 999), st.floats(0, 1))
def test_gae_is_the_discounted_sum_of_errors_up_to_an_end_or_a_cut(seed, gamma):
    rng = np.random.default_rng(seed)
    reward, value = rng.normal(size=8), rng.normal(size=9)
    traces = rng.random(8)
    kind = rng.choice(["on", "on", "on", "end", "cut"], 8)
    wanted = np.zeros(8)
    for start in range(8):
        for step in range(start, 8):
            if kind[step] != "cut":
                later = gamma * value[step + 1] * (kind[step] == "on")
                wanted[start] += np.prod(gamma * traces[start + 1 : step + 1]) * (
                    reward[step] + later - value[step]
                )
            if kind[step] != "on":
                break
    arrays = (row[:, None] for row in (reward, value, kind == "end", kind == "cut"))
    np.testing.assert_allclose(
        jax.jit(gae)(*arrays, gamma, traces[:, None])[:, 0], wanted, atol=1e-5
    )


def test_the_best_return_hands_over_where_the_value_promises_more():
    ends, cut = column(False, False, True, False), column(False, False, False, True)
    found = best_returns(column(1.0, 0, 4, 9), column(0.0, 6, 1, 3, 7), ends, cut, 0.5)
    assert found[:, 0].tolist() == [1 + 0.5 * 6, 0.5 * 4, 4, 3]


def test_each_head_is_standardised_by_its_own_steps():
    advantages = np.float32([[[1, 50], [3, 50], [50, 10], [50, 30]]])
    own = np.eye(2, dtype=np.float32)[None, [0, 0, 1, 1]]
    np.testing.assert_allclose(
        (standardized(advantages, own, 1.0)[0] * own).sum(-1),
        [[-1 / 2, 1 / 2, -10 / 11, 10 / 11]],
        rtol=1e-6,
    )


def test_explained_variance():
    value, target = column(0.5, 1.5, 9), column(0.0, 2, 0)
    assert explained_variance(value, target, column(True, True, False)) == 0.75

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.errors import InputError
from jaxpoac.memory.windows import Windows, make_windows, windows_of_table
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.finite import tabulate_classes
from jaxpoac.policies.tables import TablePolicy

WINDOWS = Windows(observations=2, actions=3, memory=0)


@given(st.integers(1, 4), st.integers(2, 4), st.integers(0, 3), st.integers(0, 999))
def test_a_window_is_the_recent_history_in_mixed_radix(observations, actions, memory, seed):
    rng = np.random.default_rng(seed)
    windows = make_windows(observations, actions, memory, horizon=6)
    radices = (observations, actions) * memory + (observations,)
    history = [0, 0] * memory + [rng.integers(observations)]
    window = windows.first(history[-1])
    for _ in range(6):
        assert window == np.ravel_multi_index(history[-len(radices) :], radices)
        history += [rng.integers(actions), rng.integers(observations)]
        window = windows.advance(window, *history[-2:])
    assert windows_of_table(int(np.prod(radices)), observations, actions) == windows


@pytest.mark.parametrize("memory", [-1, 1.5, 12, 1000])
def test_an_impossible_memory_is_refused_by_name(memory):
    with pytest.raises(InputError, match="`memory"):
        make_windows(4, 4, memory, horizon=10)


def test_a_table_policy_acts_by_step_and_window():
    probs = np.random.default_rng(0).dirichlet(np.ones(3), (2, 2))
    windows = np.arange(2).repeat(20_000).reshape(2, -1)
    act = jax.jit(TablePolicy.act)
    for step, row in [(0, 0), (1, 1), (5, 1)]:
        actions = np.asarray(act(TablePolicy(probs, WINDOWS), jax.random.key(0), step, windows))
        np.testing.assert_allclose(np.eye(3)[actions].mean(axis=1), probs[row], atol=0.015)


def test_a_mixture_draws_whole_components_evenly():
    probs = np.broadcast_to(np.eye(3)[:, None, None], (3, 2, 2, 3))
    keys = jax.random.split(jax.random.key(0), 6000)
    drawn = np.asarray(jax.jit(jax.vmap(Mixture(TablePolicy(probs, WINDOWS)).draw))(keys).probs)
    assert (drawn == drawn[:, :1, :1]).all()
    np.testing.assert_allclose(drawn.mean(axis=0), 1 / 3, atol=0.03)


def test_classes_come_from_functions_or_stationary_tables():
    stationary = np.eye(3)[[[0, 2]]]
    classes = tabulate_classes(stationary, [lambda step, w: 10 * step + w], WINDOWS, horizon=2)
    np.testing.assert_array_equal(classes.policies, np.stack([stationary] * 2, axis=1))
    assert classes.critics.tolist() == [[[0, 1], [10, 11]]]


@pytest.mark.parametrize(
    ("policies", "critics", "message"),
    [
        (np.ones((1, 2, 3)), np.zeros((1, 2)), r"policies\[0, 0, 0\] sum to 3"),
        (np.ones((1, 2, 3)) / 3, np.zeros((1, 5)), "critics has shape"),
        (np.ones((1, 2, 3)) / 3, [[0, np.nan]], r"critics\[0, 1\] is nan"),
        ([], np.zeros((1, 2)), "policies has shape"),
        ([lambda h, w: jnp.ones(3), lambda h, w: w], np.zeros((1, 2)), "different shapes"),
    ],
)
def test_bad_classes_are_refused_by_field(policies, critics, message):
    with pytest.raises(InputError, match=message):
        tabulate_classes(policies, critics, WINDOWS, horizon=2)

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.errors import InputError
from jaxpoac.envs.tasks.classics import tiger
from jaxpoac.envs.tasks.locks import lock
from jaxpoac.envs.users.functions import make_env
from jaxpoac.exact import evaluation, occupancy, uniform_value, value
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.tables import TablePolicy


@pytest.mark.parametrize("memory", [0, 1, 2])
@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("by_action", [False, True])
def test_value_and_occupancy_match_every_trajectory(oracle, memory, varying, by_action):
    model = oracle.model(1, (2, 2, 3), 4, varying, by_action)
    windows, probs = oracle.windows(model, memory), oracle.policy(model, memory)
    visits = np.zeros((4, windows.count, 2))

    def walk(step, window, state, chance):
        visits[step, window, state] += chance
        if step < 3:
            for action, arrival, seen in itertools.product(range(2), range(2), range(3)):
                edge = probs[step, window, action] * model.later_emission()[action, arrival, seen]
                edge *= model.transition_at(step)[state, action, arrival]
                walk(step + 1, windows.advance(window, action, seen), arrival, chance * edge)

    for state, seen in itertools.product(range(2), range(3)):
        walk(0, seen, state, model.start[state] * model.first_emission()[state, seen])
    total = sum(0.9**h * np.sum(visits[h].T @ probs[h] * model.reward_at(h)) for h in range(4))
    np.testing.assert_allclose(occupancy(model, probs), visits, atol=1e-14)
    assert value(model, probs) == pytest.approx(total, abs=1e-12)


@given(st.integers(0, 999), st.tuples(*[st.integers(1, 3)] * 3), st.integers(0, 2), st.booleans())
def test_any_sizes_match_the_oracle(oracle, seed, sizes, memory, by_action):
    model = oracle.model(seed, sizes, by_action=by_action, varying=True)
    probs = oracle.policy(model, memory, seed)
    assert value(model, probs) == pytest.approx(oracle.value(model, memory, probs), abs=1e-12)
    uniform = np.full_like(probs, 1 / model.actions)
    assert uniform_value(model) == pytest.approx(oracle.value(model, memory, uniform), abs=1e-12)


def test_uniform_value_has_closed_forms():
    assert uniform_value(lock(50)) == pytest.approx(4.0**-50, rel=1e-12, abs=0)
    assert uniform_value(tiger()) == pytest.approx(-91 / 3 * (1 - 0.95**10) / 0.05)


def test_batches_chunks_and_mixtures(oracle, monkeypatch):
    model = oracle.model(2)
    probs = oracle.policy(model, 1, batch=(2, 5))
    each = np.array([[oracle.value(model, 1, table) for table in row] for row in probs])
    monkeypatch.setattr(evaluation, "_CHUNK_ENTRIES", 80)
    np.testing.assert_allclose(value(model, probs), each)
    windows = oracle.windows(model, 1)
    np.testing.assert_allclose(value(model, Mixture(TablePolicy(probs, windows))), each.mean(1))
    mixture = Mixture(TablePolicy(probs[0], windows))
    assert type(value(model, mixture)) is float
    singles = [occupancy(model, table) for table in probs[0]]
    np.testing.assert_allclose(occupancy(model, mixture), np.mean(singles, axis=0))


def test_float32_rows_are_renormalised():
    thirds = jnp.full((10, 2, 3), 1 / 3, jnp.float32)
    assert value(tiger(), thirds) == pytest.approx(uniform_value(tiger()), rel=1e-13)


def test_a_model_on_the_device_is_read_in_float64(oracle):
    model = jax.device_put(oracle.model(3))
    probs = oracle.policy(model, 0)
    widened = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), model)
    assert value(model, probs) == pytest.approx(oracle.value(widened, 0, probs), abs=1e-12)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (np.full((9, 2, 3), 1 / 3), "horizon is 9"),
        (np.full((10, 2, 2), 1 / 2), "2 actions"),
        (np.full((10, 5, 3), 1 / 3), "5 windows"),
        (np.full((2, 3), 1 / 3), "shape"),
        (np.full((10, 2, 3), 1 / 2), "sum to 1.5"),
        (np.full((10, 2, 3), np.nan), "finite"),
        (TablePolicy(np.full((10, 12, 3), 1 / 3), Windows(12, 3, 0)), "12 observations"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(policy, message):
    with pytest.raises(InputError, match=message):
        value(tiger(), policy)


def test_a_model_without_tables_is_refused():
    with pytest.raises(InputError, match="tabular"):
        uniform_value(make_env(print, print, horizon=2, actions=2, observations=2))
    with pytest.raises(InputError, match="stack"):
        uniform_value(jax.tree.map(lambda leaf: np.stack([leaf, leaf]), tiger()))


def test_an_oversize_occupancy_is_refused(oracle, monkeypatch):
    probs = oracle.policy(tiger(), 3)
    monkeypatch.setenv("JAXPOAC_MEMORY_GB", "0.0001")
    with pytest.raises(InputError, match="`memory=3`"):
        occupancy(tiger(), probs)

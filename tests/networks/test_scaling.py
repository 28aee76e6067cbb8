import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.networks.scaling import Scaler

after = jax.jit(Scaler.after, static_argnums=3)


@given(st.integers(0, 99), st.sampled_from([1e-25, 1.0, 1e25]))
def test_its_statistics_are_those_of_all_the_rounds_in_any_unit(seed, unit):
    rounds = np.random.default_rng(seed).normal(3, 2, (2, 50, 2))
    scaler = Scaler.blank(2)
    for index, vectors in enumerate(rounds):
        scaler = after(scaler, np.float32(unit * vectors), np.float32(1 / (index + 1)), 2)
    np.testing.assert_allclose(scaler.mean / unit, rounds.mean((0, 1)), rtol=1e-4)
    np.testing.assert_allclose(scaler.deviation / unit, rounds.std((0, 1)), rtol=1e-4)


@pytest.mark.parametrize("sentinel", [9999, -1e20, 1e30])
@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_sentinel_leaves_the_readings_their_scale(sentinel, share):
    rng = np.random.default_rng(0)
    vectors = np.where(rng.random((50, 2)) < share, sentinel, rng.uniform(0, 10, (50, 2)))
    scaler = after(Scaler.blank(2), np.float32(vectors), np.float32(1), 2)
    near, far, lost = scaler.scale(np.float32([[1, 1], [9, 9], [sentinel] * 2]))
    assert (far - near > 0.5).all() and (np.abs(lost) == 6).all()

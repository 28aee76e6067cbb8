import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.sampling import draw, thresholds, uniforms


@jax.jit
def sample(probs, rows, points):
    return draw(thresholds(probs), rows, points)


@pytest.mark.parametrize("outcomes", [1, 3, 15, 16, 17, 100])
def test_evenly_spaced_uniforms_reproduce_each_row(outcomes):
    rng = np.random.default_rng(outcomes)
    probs = rng.random((4, outcomes)) * (rng.random((4, outcomes)) < 0.6)
    probs[1:3, -1] = probs[2, 0] = 0
    probs[:, outcomes // 2] += 0.1
    probs /= probs.sum(axis=1, keepdims=True)
    points = np.linspace(0, np.nextafter(np.float32(1), np.float32(0)), 5000, dtype=np.float32)
    rows = np.broadcast_to(np.arange(4)[:, None], (4, 5000))
    drawn = np.asarray(sample(jnp.asarray(probs), rows, points))
    shares = np.stack([np.bincount(row, minlength=outcomes) for row in drawn]) / 5000
    np.testing.assert_allclose(shares, probs, atol=2 / 5000)
    assert not shares[probs == 0].any()


@given(st.integers(0, 2**32 - 1), st.sampled_from([(), (1,), (7,), (2, 50)]))
def test_uniforms_are_the_words_of_jaxs_own_hash(seed, shape):
    key, count = jax.random.fold_in(jax.random.key(seed), 1), int(np.prod(shape))
    words = np.ravel(jax.random.key_data(jax.random.split(key, count)))[:count]
    np.testing.assert_array_equal(uniforms(key, shape), (words >> 8).reshape(shape) / 2**24)
    np.testing.assert_array_equal(uniforms(jax.random.key_data(key), shape), uniforms(key, shape))

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.envs.sampling import draw, thresholds


@jax.jit
def sample(probs, rows, uniforms):
    return draw(thresholds(probs), rows, uniforms)


@pytest.mark.parametrize("outcomes", [1, 3, 15, 16, 17, 100])
def test_evenly_spaced_uniforms_reproduce_each_row(outcomes):
    rng = np.random.default_rng(outcomes)
    probs = rng.random((4, outcomes)) * (rng.random((4, outcomes)) < 0.6)
    probs[1:3, -1] = probs[2, 0] = 0
    probs[:, outcomes // 2] += 0.1
    probs /= probs.sum(axis=1, keepdims=True)
    uniforms = np.linspace(0, np.nextafter(np.float32(1), np.float32(0)), 5000, dtype=np.float32)
    rows = np.broadcast_to(np.arange(4)[:, None], (4, 5000))
    drawn = np.asarray(sample(jnp.asarray(probs), rows, uniforms))
    shares = np.stack([np.bincount(row, minlength=outcomes) for row in drawn]) / 5000
    np.testing.assert_allclose(shares, probs, atol=2 / 5000)
    assert not shares[probs == 0].any()

import jax
import numpy as np
import optax
import pytest

from jaxpoac.learn.actor_critic.optimizers import (
    DefaultOptimizer,
    _clipped,
    orthogonalized,
    together,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize("shape", [(50, 6), (6, 50), (8, 6)])
@pytest.mark.parametrize("rank", [1, 6])
def test_muons_step_is_optaxs(shape, rank):
    rng = np.random.default_rng(0)
    kernel = np.float32(rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])))
    gradient = {"trunk": kernel}

    @jax.jit
    def steps(gradient):
        ours = DefaultOptimizer(1.0, 1e9, 0.05, 1, muon=True).build()
        axes = {"trunk": optax.contrib.MuonDimensionNumbers()}
        theirs = optax.contrib.scale_by_muon(
            ns_steps=3, beta=0.9, nesterov=False, weight_dimension_numbers=axes
        )
        pairs = (ours, gradient | {"bias": kernel[0]}), (theirs, gradient)
        return [own.update(given, own.init(given), given)[0] for own, given in pairs]

    found, wanted = (own["trunk"] for own in steps(gradient))
    np.testing.assert_allclose(found, -0.2 * max(shape) ** 0.5 * wanted, atol=2e-4)


def test_an_accelerators_batches_give_each_kernel_its_own_step():
    rng = np.random.default_rng(0)
    drawn = [rng.normal(size=shape) for shape in ((4, 6), (3, 5), (30, 6), (6, 6))]
    kernels = [np.float32(kernel / np.linalg.norm(kernel)) for kernel in drawn]
    for found, kernel in zip(jax.jit(together)(*kernels), kernels, strict=True):
        np.testing.assert_allclose(found, orthogonalized(kernel), atol=1e-4)


def test_clipping_leaves_each_gradient_its_dtype():
    gradient = {"narrow": np.float16([3]), "wide": np.float32([4])}
    found = _clipped(gradient, np.float32(1))
    assert jax.tree.map(lambda leaf: leaf.dtype, found) == {"narrow": "float16", "wide": "float32"}
    np.testing.assert_allclose(jax.tree.leaves(found), [[0.6], [0.8]], atol=1e-3)

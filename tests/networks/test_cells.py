import jax
import numpy as np
import pytest

from jaxpoac.networks.memories.cells import GRU, LSTM


@pytest.mark.parametrize("kind", [GRU, LSTM])
def test_unrolling_is_stepping_with_resets(kind):
    cell, rng = kind(4), np.random.default_rng(0)
    inputs, resets = np.float32(rng.normal(size=(6, 3))), np.arange(6) == 3
    first = np.float32(rng.normal(size=(cell.states, 4)))
    variables, carry, outputs = jax.jit(cell.init)(jax.random.key(0), first, inputs[0]), first, []
    for row, reset in zip(inputs, resets, strict=True):
        carry, output = jax.jit(cell.apply)(variables, carry * ~reset, row)
        outputs.append(output)
    found = jax.jit(lambda *given: cell.apply(*given, method="unroll"))(
        variables, first, inputs, resets
    )
    np.testing.assert_allclose(found, outputs, atol=1e-6)

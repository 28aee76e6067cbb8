"""How many steps a turn of a loop takes on an accelerator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.core import devices


@pytest.mark.parametrize(
    ("operations", "uses", "turn"), [(3, 10**6, 16), (3, 600, 4), (40, 10**6, 2)]
)
def test_a_turn_is_long_only_for_a_small_step_that_is_often_run(
    operations, uses, turn, monkeypatch
):
    monkeypatch.setattr(devices, "_TURN_SIZE", 100)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *given, cpu, default: default(*given))

    @jax.jit
    def step(total, number):
        for _ in range(operations):
            total = total + number
        return total, total

    def sums():
        return devices.scan_large_steps(step, jnp.float32(0), jnp.ones(32), uses)[1]

    np.testing.assert_array_equal(sums(), operations * np.arange(1, 33))
    assert jax.make_jaxpr(sums)().eqns[-1].params["unroll"] == turn

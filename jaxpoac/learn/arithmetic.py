"""Products and sums as the kernels need them."""

import functools

import jax.numpy as jnp
from jaxtyping import Array, Float

SHORT = 8
"""Along an axis up to this long, fused multiply-adds beat a library's sums and products."""

# Accelerators would otherwise round the factors to 11 bits or fewer.
matmul = functools.partial(jnp.matmul, precision="highest")


def short_sum(values: Float[Array, "..."], axis: int) -> Float[Array, "..."]:
    """`values.sum(axis)`, written out if the axis is short so that it fuses with its inputs."""
    if values.shape[axis] > SHORT:
        return values.sum(axis)
    return functools.reduce(jnp.add, jnp.unstack(values, axis=axis))

"""Products and sums as the kernels need them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from jaxpoac.core.devices import check_indexable

SHORT = 8
"""Along an axis up to this long, fused multiply-adds beat a library's sums and products."""

# Accelerators would otherwise round the factors to 11 bits or fewer.
matmul = functools.partial(jnp.matmul, precision="highest")


def exactly(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, in which no product is rounded, whatever JAX's setting is for the networks."""

    @functools.wraps(function)
    def unrounded(*arguments: Any, **options: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **options)

    return unrounded


def short_sum(values: Float[Array, "..."], axis: int) -> Float[Array, "..."]:
    """`values.sum(axis)`, written out if the axis is short so that it fuses with its inputs."""
    if values.shape[axis] > SHORT:
        return values.sum(axis)
    return functools.reduce(jnp.add, jnp.unstack(values, axis=axis))


def short_product(rows: Float[Array, "*batch I"], matrix: Float[Array, "I O"]) -> Array:
    """`rows @ matrix`, likewise."""
    if len(matrix) > SHORT:
        return rows @ matrix
    return short_sum(rows[..., None] * jnp.expand_dims(matrix, range(rows.ndim - 1)), -2)


def sum_by_cell(
    values: Shaped[Array, "H m"], cell: Int[Array, "H m"], shape: tuple[int, ...]
) -> Shaped[Array, "H *shape"]:
    """For each step, the sum of the `values` that fall in each flat `cell` of `shape`."""
    steps, size = len(cell), math.prod(shape)
    check_indexable("A table of sums", steps * size)
    sums = jnp.zeros(steps * size, values.dtype)
    flat = cell + size * jnp.arange(steps, dtype=cell.dtype)[:, None]
    if jnp.issubdtype(values.dtype, jnp.integer):
        return _scatter_add(sums, flat, values).reshape(steps, *shape)
    # On a GPU, floats that meet in a cell are added one at a time, and in no fixed order.
    sums = jax.lax.platform_dependent(sums, flat, values, cpu=_scatter_add, default=sorted_add)
    return sums.reshape(steps, *shape)


def _scatter_add(sums: Array, cell: Int[Array, "H m"], values: Shaped[Array, "H m"]) -> Array:
    return sums.at[cell.reshape(-1)].add(values.reshape(-1))


def sorted_add(
    sums: Float[Array, " C"], cell: Int[Array, "H m"], values: Float[Array, "H m"]
) -> Float[Array, " C"]:
    """Add `values` to their cells with one write per cell. No two rows may share a cell."""
    cell, values = jax.lax.sort_key_val(cell, values)
    count = cell.shape[1]
    place = jnp.arange(count, dtype=jnp.int32)[None]

    def double(totals: Float[Array, "H m"], reach: Int[Array, ""]) -> tuple[Array, None]:
        joined = (place >= reach) & (jnp.roll(cell, reach, axis=1) == cell)
        return totals + jnp.where(joined, jnp.roll(totals, reach, axis=1), 0), None

    reaches = 2 ** jnp.arange((count - 1).bit_length(), dtype=jnp.int32)
    totals, _ = jax.lax.scan(double, values, reaches, unroll=True)
    # The last of each run of equal cells now holds the run's total. The others go out of range.
    last = (place == count - 1) | (jnp.roll(cell, -1, axis=1) != cell)
    nowhere = len(sums) + jnp.arange(cell.size, dtype=cell.dtype).reshape(cell.shape)
    return sums.at[jnp.where(last, cell, nowhere)].add(totals, mode="drop", unique_indices=True)

"""Reducing samples to counts and sums per (window, action, next observation)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from jaxpoac.core.trajectories import Transitions
from jaxpoac.memory.windows import Windows


class Tallies(NamedTuple):
    count: Int[Array, "H W A O"]  # type: ignore[assignment]
    reward: Float[Array, "H W A O"]
    reward_squared: Float[Array, "H W A"]


def sum_by_cell(
    values: Shaped[Array, "H m"], cell: Int[Array, "H m"], shape: tuple[int, ...]
) -> Shaped[Array, "H *shape"]:
    """For each step, the sum of the `values` that fall in each flat `cell` of `shape`."""
    steps, size = len(cell), math.prod(shape)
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
    totals, _ = jax.lax.scan(double, values, reaches)
    # The last of each run of equal cells now holds the run's total. The others go out of range.
    last = (place == count - 1) | (jnp.roll(cell, -1, axis=1) != cell)
    nowhere = len(sums) + jnp.arange(cell.size, dtype=cell.dtype).reshape(cell.shape)
    return sums.at[jnp.where(last, cell, nowhere)].add(totals, mode="drop", unique_indices=True)


def count_arrivals(samples: Transitions, windows: Windows) -> Int[Array, "H W A O"]:
    cell = _arrival_cell(samples, windows)
    shape = (windows.count, windows.actions, windows.observations)
    return sum_by_cell(jnp.ones_like(cell, jnp.int32), cell, shape)


def tally(samples: Transitions, windows: Windows) -> Tallies:
    """`samples` has a leading step axis."""
    count, cell = count_arrivals(samples, windows), _arrival_cell(samples, windows)
    return Tallies(
        count,
        sum_by_cell(samples.reward, cell, count.shape[1:]),
        sum_by_cell(samples.reward**2, cell // windows.observations, count.shape[1:3]),
    )


def _arrival_cell(samples: Transitions, windows: Windows) -> Int[Array, "H m"]:
    pair = samples.window * windows.actions + samples.action
    return pair * windows.observations + samples.next_window % windows.observations


def empty_tallies(windows: Windows, horizon: int) -> Tallies:
    shape = (horizon, windows.count, windows.actions, windows.observations)
    return Tallies(
        jnp.zeros(shape, jnp.int32),
        jnp.zeros(shape, jnp.float32),
        jnp.zeros(shape[:3], jnp.float32),
    )


def at_next_window(values: Float[Array, "W ..."], windows: Windows) -> Float[Array, "W A O ..."]:
    """`values` at the window that each (window, action, next observation) leads to.

    For values of a past and a future, the next future takes the next observation's place.
    """
    # The next past is the pair's index modulo the number of pasts: a tiling, not a gather.
    by_past = values.reshape(1, windows.pasts, len(values) // windows.pasts, *values.shape[1:])
    repeats = windows.observations * windows.actions
    tiled = jnp.broadcast_to(by_past, (repeats, *by_past.shape[1:]))
    return tiled.reshape(windows.count, windows.actions, *by_past.shape[2:])

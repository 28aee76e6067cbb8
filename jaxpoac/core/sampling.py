"""Categorical draws by inverse CDF: one uniform number each, whatever the outcome count."""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from jaxpoac.core.devices import check_indexable
from jaxpoac.core.pytrees import pytree_dataclass, static

# Past this many outcomes, bisection beats comparing against the whole row.
_BISECT_FROM = 5
_CHUNK = 2**22
_ROTATIONS, _PARITY = ((17, 29, 16, 24), (13, 15, 26, 6)), 0x1BD11BDA


def thresholds(probs: Float[ArrayLike, "*rows K"]) -> Float[Array, "*rows K"]:
    """Cumulative probabilities, for `draw`. An outcome of probability zero is never drawn."""
    probs = jnp.asarray(probs, jnp.float32)
    cumulative = jnp.cumsum(probs, axis=-1)
    if probs.shape[-1] >= _BISECT_FROM:
        # XLA adds longer rows as a tree, so neighbouring sums round differently and can fall.
        cumulative = jax.lax.cummax(jnp.where(probs == 0, 0, cumulative), probs.ndim - 1)
    total = cumulative[..., -1:]
    # Rounding must never let a draw land on a trailing outcome of probability zero.
    return jnp.where(cumulative >= total, 2.0, cumulative / total)


def large_thresholds(probs: Float[np.ndarray, "H S A S"]) -> Float[Array, "H S A S"]:
    """`thresholds`, with no second copy of a table that fills much of the memory."""
    check_indexable("The table of transitions", probs.size)
    table, size = jnp.zeros(probs.shape, jnp.float32), max(_CHUNK // probs[0, 0].size, 1)
    for step, first in itertools.product(range(len(probs)), range(0, probs.shape[1], size)):
        table = _fill(table, probs[step, None, first : first + size], (step, first, 0, 0))
        table.block_until_ready()
    return table


@functools.partial(jax.jit, donate_argnums=0)
def _fill(table: Array, probs: Array, corner: tuple[int, ...]) -> Array:
    return jax.lax.dynamic_update_slice(table, thresholds(probs), corner)


@functools.partial(jax.jit, static_argnums=1)
def uniforms(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Uniform numbers on a grid of 2²⁴, from the words of `jax.random.split(key, count / 2)`."""
    count = math.prod(shape)
    half = (count + 1) // 2

    def from_index(first: UInt32[Array, ""], size: int = half) -> Float[Array, " size"]:
        index = first + jnp.arange(size, dtype=jnp.uint32)
        even, odd = _threefry(jax.random.key_data(key), index >> 1)
        return (jnp.where(index & 1 == 0, even, odd) >> 8).astype(jnp.float32) * 2.0**-24

    return jax.lax.platform_dependent(
        # Without a loop around it, a CPU would repeat the hash inside everything that reads it.
        cpu=lambda: jax.lax.map(from_index, jnp.uint32([0, half])).reshape(-1)[:count],
        default=lambda: from_index(jnp.uint32(0), count),
    ).reshape(shape)


def _threefry(
    key: UInt32[Array, " 2"], counter: UInt32[Array, " N"]
) -> tuple[UInt32[Array, " N"], UInt32[Array, " N"]]:
    """JAX's own hash, Threefry-2x32 with 20 rounds (Salmon et al.), written out.

    Hashing is most of a tabular step's cost. On a CPU, JAX runs it as a loop over whole arrays;
    in this form it fuses into one pass.
    """
    schedule = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    left, right = jnp.full_like(counter, schedule[0]), counter + schedule[1]
    for block in range(1, 6):
        for turn in _ROTATIONS[block % 2]:
            left += right
            right = (right << turn | right >> 32 - turn) ^ left
        left += schedule[block % 3]
        right += schedule[(block + 1) % 3] + block
    return left, right


def draw(
    table: Float[Array, "*rows K"], row: Int[Array, "*batch"], uniform: Float[Array, "*batch"]
) -> Int[Array, "*batch"]:
    """One outcome from each flat `row` of a table of `thresholds`."""
    check_indexable("A table of probabilities", table.size)
    outcomes = table.shape[-1]
    flat = table.reshape(-1)
    first = row * outcomes

    def passed(outcome: int | Array) -> Array:
        return (flat.at[first + outcome].get(mode="clip") <= uniform).astype(jnp.int32)

    found = jnp.zeros_like(row, jnp.int32)
    if outcomes < _BISECT_FROM:
        return sum((passed(outcome) for outcome in range(outcomes - 1)), found)
    for bit in reversed(range((outcomes - 1).bit_length())):
        found += passed(jnp.minimum(found + (1 << bit), outcomes) - 1) << bit
    return found


@pytree_dataclass
class SparseThresholds:
    """The `thresholds` of each row's nonzero entries, end to end."""

    starts: Int[Array, " rows+1"]
    outcomes: Int[Array, " E"]
    cumulative: Float[Array, " E"]
    longest: int = static()
    width: int = static()

    @classmethod
    def of(cls, rows: Any) -> "SparseThresholds":
        """`rows` is a SciPy CSR array with no empty row."""
        lengths, cumulative = np.diff(rows.indptr), np.empty(rows.nnz, np.float32)
        for length in np.unique(lengths):
            places = rows.indptr[:-1][lengths == length, None] + np.arange(length)
            sums = rows.data[places].cumsum(axis=1)
            cumulative[places] = sums / sums[:, -1:]
        arrays = np.int32(rows.indptr), np.int32(rows.indices), cumulative
        starts, outcomes, sums = map(jnp.asarray, arrays)
        return cls(starts, outcomes, sums, int(lengths.max()), rows.shape[1])

    def draw(
        self, row: Int[Array, "*batch"], uniform: Float[Array, "*batch"]
    ) -> Int[Array, "*batch"]:
        found, end = (self.starts.at[row + side].get(mode="clip") for side in (0, 1))
        for bit in reversed(range((self.longest - 1).bit_length())):
            # A row's last threshold is exactly 1, which no uniform number passes.
            threshold = self.cumulative.at[jnp.minimum(found + (1 << bit), end) - 1]
            found += (threshold.get(mode="clip") <= uniform).astype(jnp.int32) << bit
        return self.outcomes.at[found].get(mode="clip")

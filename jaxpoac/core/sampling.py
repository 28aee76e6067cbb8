"""Categorical draws by inverse CDF: one uniform number each, whatever the outcome count."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

# Past this many outcomes, bisection beats comparing against the whole row.
_BISECT_FROM = 5
_ROTATIONS, _PARITY = ((17, 29, 16, 24), (13, 15, 26, 6)), 0x1BD11BDA


def thresholds(probs: Float[ArrayLike, "*rows K"]) -> Float[Array, "*rows K"]:
    """Cumulative probabilities, for `draw`."""
    cumulative = jnp.cumsum(jnp.asarray(probs, jnp.float32), axis=-1)
    total = cumulative[..., -1:]
    # Rounding must never let a draw land on a trailing outcome of probability zero.
    return jnp.where(cumulative >= total, 2.0, cumulative / total)


@functools.partial(jax.jit, static_argnums=1)
def uniforms(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Uniform numbers on a grid of 2²⁴, from the words of `jax.random.split(key, count / 2)`."""
    count = math.prod(shape)
    half = (count + 1) // 2

    def from_index(first: UInt32[Array, ""]) -> Float[Array, " half"]:
        index = first + jnp.arange(half, dtype=jnp.uint32)
        even, odd = _threefry(jax.random.key_data(key), index >> 1)
        return (jnp.where(index & 1 == 0, even, odd) >> 8).astype(jnp.float32) * 2.0**-24

    # Without a loop around it, XLA would repeat the hash inside everything that reads it.
    return jax.lax.map(from_index, jnp.uint32([0, half])).reshape(-1)[:count].reshape(shape)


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

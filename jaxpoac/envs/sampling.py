"""Categorical draws by inverse CDF: one uniform number each, whatever the outcome count."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

# Past this many outcomes, bisection beats comparing against the whole row.
_BISECT_FROM = 5


def thresholds(probs: Float[ArrayLike, "*rows K"]) -> Float[Array, "*rows K"]:
    """Cumulative probabilities, for `draw`."""
    cumulative = jnp.cumsum(jnp.asarray(probs, jnp.float32), axis=-1)
    total = cumulative[..., -1:]
    # Rounding must never let a draw land on a trailing outcome of probability zero.
    return jnp.where(cumulative >= total, 2.0, cumulative / total)


def uniforms(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Uniform numbers, two from each hash.

    Hashing is most of a tabular step's cost. A hash gives two words: `jax.random.uniform` folds
    them into one, while a fresh key holds both.
    """
    count = math.prod(shape)
    words = jax.random.key_data(jax.random.split(key, (count + 1) // 2)).reshape(-1)[:count]
    return (words >> 8).astype(jnp.float32).reshape(shape) * 2.0**-24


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

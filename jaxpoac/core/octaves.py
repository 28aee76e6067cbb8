"""Histograms by powers of two, in which outliers show as what lies past an empty gap."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

OCTAVES, LOWEST_OCTAVE = 256, -128
"""They cover float32."""


def octaves_reached(size: Float[Array, "..."]) -> Int[Array, "..."]:
    """How many of the powers of two, from the lowest up, are at most `size`: 0 to `OCTAVES`."""
    return jnp.where(size > 0, jnp.frexp(size)[1] - LOWEST_OCTAVE, 0).astype(jnp.int32)


def tail_sums(counts: Int[Array, "... K"]) -> Int[Array, "... K"]:
    """How many lie in each octave or above it."""
    return jax.lax.cumsum(counts, axis=counts.ndim - 1, reverse=True)


def in_gap(tails: Shaped[Array, " K"], width: int) -> Shaped[Array, " K"]:
    """From `tail_sums`, how many lie in the `width` octaves that begin with each."""
    return tails - jnp.pad(tails[width:], (0, width))

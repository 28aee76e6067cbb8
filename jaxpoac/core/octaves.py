"""Histograms by powers of two, in which outliers show as what lies past an empty gap."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

OCTAVES, LOWEST_OCTAVE = 256, -128
"""They cover float32."""


def octaves_reached(size: Float[Array, "..."]) -> Int[Array, "..."]:
    """How many of the powers of two, from the lowest up, are at most `size`: 0 to `OCTAVES`."""
    return jnp.where(size > 0, jnp.frexp(size)[1] - LOWEST_OCTAVE, 0).astype(jnp.int32)


def in_gap(tails: Shaped[Array, " K"], width: int) -> Shaped[Array, " K"]:
    """From how many lie in or above each octave, how many lie in the `width` from it up."""
    return tails - jnp.pad(tails[width:], (0, width))

"""Whether the worth of staying alive is only noise to a learner.

If every step pays 10,000, an ending forfeits far more than any choice of action earns. Where
endings fall by chance, that loss drowns the choices and says nothing about them.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

_DWARFS = 4.0
_SURPRISE = 5.0
"""Chance alone passes a family of tests with probability at most `exp(-_SURPRISE)`."""


def shift_dwarfs(levels: Float[Array, " H"], ranges: Float[Array, " H"]) -> Bool[Array, ""]:
    """Whether the steps' mean rewards lie far from zero, measured by their ranges."""
    return (ranges.sum() > 0) & (jnp.abs(levels).sum() > _DWARFS * ranges.sum())


def by_chance(
    excess: Float[Array, "H *tests"], variance: Float[Array, "H *tests"], reach: float = 1.0
) -> Bool[Array, ""]:
    """Whether no sum of `ended - hazard` stands out, at one step or over all of them.

    Each sum has terms of size at most `reach`, and this `variance` if endings are independent of
    what the sum selects. The limit is Bernstein's inequality.
    """

    def within(excess: Array, variance: Array) -> Bool[Array, ""]:
        log = _SURPRISE + math.log(2 * excess.size)
        return (jnp.abs(excess) <= jnp.sqrt(2 * log * variance) + 2 * log * reach / 3).all()

    steady = within(excess, variance) & within(excess.sum(axis=0), variance.sum(axis=0))
    return steady & (variance.sum() > 0)

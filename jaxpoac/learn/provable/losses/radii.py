"""How far from zero a pair's measured Bellman error may lie before the pair is ruled out."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxpoac.core.errors import InputError, choice

RULES = ("studentized", "bernstein", "theorem")


class Radius(NamedTuple):
    """The rule is data, not code, so changing it compiles nothing."""

    rule: Float[Array, " 3"]
    """One-hot over `RULES`, or all zero for a fixed radius."""
    fixed: Float[Array, ""]
    delta: Float[Array, ""]

    def terms(
        self,
        samples: Float[Array, ""],
        tests: Float[Array, ""],
        pairs: int,
        loss_bound: Float[Array, "..."],
        class_bound: Float[Array, ""],
    ) -> tuple[Float[Array, ""], Float[Array, "..."]]:
        """The radius as `multiple * standard_error + allowance`.

        Optimism needs only the true pair to survive, so the first two rules share delta among
        the `tests` of that one pair. `loss_bound` bounds one sample's loss, for each critic;
        `class_bound` is A times the size of the largest critic or reward.
        """
        studentized, bernstein, theorem = self.rule
        log = jnp.log(2 * tests) - jnp.log(self.delta)
        doubled_log = log + math.log(2)
        multiple = studentized * normal_quantile(log) + bernstein * jnp.sqrt(2 * doubled_log)
        # An outcome rarer than log / samples may be missing from the sample, and so from its
        # variance. Bernstein's inequality (Maurer and Pontil) pays 14/3 as much for a proof.
        unseen = studentized * log / samples + bernstein * 14 * doubled_log / (3 * (samples - 1))
        uniform = theorem * class_bound * jnp.sqrt((math.log(pairs) + log) / samples)
        return multiple, unseen * loss_bound + uniform + self.fixed


def normal_quantile(log: Float[Array, ""]) -> Float[Array, ""]:
    """What a normal variable passes with chance `exp(-log)`, or a bound where that underflows."""
    return jnp.minimum(-ndtri(jnp.exp(-log)), jnp.sqrt(2 * log))


def make_radius(radius: str | Float[ArrayLike, ""], delta: Float[Array, ""]) -> Radius:
    if isinstance(radius, str):
        name = choice("radius", radius, RULES)
        return Radius(
            jnp.array([name == rule for rule in RULES], jnp.float32), jnp.float32(0), delta
        )
    if not isinstance(radius, jax.core.Tracer) and not 0 <= radius < math.inf:  # type: ignore[operator]
        raise InputError(f"radius must be a rule's name or a number from 0 up, not {radius}.")
    return Radius(jnp.zeros(len(RULES), jnp.float32), jnp.asarray(radius, jnp.float32), delta)


def within_radius(
    mean: Float[Array, "P G"],
    mean_square: Float[Array, "P G"],
    samples: Float[Array, ""],
    multiple: Float[Array, ""],
    allowance: Float[Array, " G"],
) -> Bool[Array, "P G"]:
    """Whether each pair's mean loss lies within the radius that `Radius.terms` describes."""
    excess = jnp.maximum(jnp.abs(mean) - allowance[None], 0)
    return excess**2 <= jnp.maximum(mean_square - mean**2, 0) * (multiple**2 / (samples - 1))

"""When `linear` is curious, when it is optimistic, and when it anneals."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.learn.provable.tabular.annealing import Returns
from jaxpoac.learn.provable.tabular.window_model import WindowModel
from jaxpoac.policies.tables import among_legal

BEFORE_ANNEALING = 0.7
"""A share of the learning rounds."""
_FEWEST_STRAYS, _STRAYS = 0.2, 1 / 3
"""Actions in an episode, on average, that come from the estimation policy.

Each can cut a long route short, so there are fewer if the first round missed the best rewards.
"""
_PATIENCE, _MOST_CURIOUS = 8, 0.4
"""Curiosity lasts until so many plans in a row reach nothing new, or for this share of the run."""
_INERTIA = 0.5
"""The share of the last policy that an annealed one keeps. A whole step can undo a long route."""


class Phase(NamedTuple):
    quiet: Int[Array, ""]
    """Plans since one last reached something new."""
    annealing_from: Float[Array, ""]
    """The share of the learning rounds at which annealing began, or zero."""
    promise: Float[Array, ""]
    """The latest optimistic value, in units."""

    @property
    def progressing(self) -> Bool[Array, ""]:
        return self.quiet < _PATIENCE


def first_phase() -> Phase:
    return Phase(jnp.int32(0), jnp.float32(0), jnp.float32(0))


def after_plan(
    phase: Phase, reached_new: Bool[Array, ""], elapsed: Float[Array, ""]
) -> tuple[Phase, Bool[Array, ""]]:
    """Also whether to be curious, and all but ignore rewards: larger ones may lie further on."""
    phase = phase._replace(quiet=jnp.where(reached_new, 0, phase.quiet + 1))
    return phase, phase.progressing & (elapsed < _MOST_CURIOUS)


def straying(
    intended: Float[Array, "H W A"], estimation: Float[Array, "W A"], model: WindowModel
) -> Float[Array, "H W A"]:
    """A stray action is the probe, at whichever step it falls."""
    # Rewards are counted from the first round's greatest.
    found_at_once = 2 * model.bounds[1].max() < model.unit
    prudent, strays = model.prudent, jnp.where(found_at_once, jnp.float32(_STRAYS), _FEWEST_STRAYS)
    stray = among_legal(jnp.broadcast_to(estimation, prudent.shape), None, prudent)
    return intended + strays / len(intended) * (stray - intended)


def annealed(
    phase: Phase,
    elapsed: Float[Array, ""],
    returns: Returns,
    playing: Float[Array, "H W A"],
    discount: Float[Array, ""],
    prudent: Bool[Array, "H W A"],
    before: float = BEFORE_ANNEALING,
) -> tuple[Phase, Bool[Array, ""], Returns, Float[Array, "H W A"]]:
    """The phase, whether the next round anneals, the faded returns, and the policy if it does."""
    anneals = (elapsed > before) & returns.informative
    begins = anneals & (phase.annealing_from == 0)
    began = jnp.where(begins, elapsed.clip(max=0.99), phase.annealing_from)
    progress = jnp.where(began > 0, (elapsed - began) / (1 - began), 0)
    soft = returns.soft_policy(progress, discount, prudent)
    policy = soft + _INERTIA * (playing - soft)
    return phase._replace(annealing_from=began), anneals, returns.faded(progress), policy

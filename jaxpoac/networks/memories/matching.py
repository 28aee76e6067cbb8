"""Recall by content. The score of an event is `now · query · event`, less a cost of its age.

The Q events of `now` are among the K of `past`, in which each follows the one before, as in a ring.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import short_product

_GAIN = 4.0
"""It lets the scores become sharp within a few hundred updates."""
_NEVER, _MOST_LEAD = -1e9, 20.0


class Matching(NamedTuple):
    query: Float[Array, "E E"]
    recency: Float[Array, ""]
    threshold: Float[Array, " E+1"]
    """An affine function of `now`, which the score of no match adds to half of its own."""

    def found(
        self,
        past: Float[Array, "K E"],
        now: Float[Array, "Q E"],
        ages: Int[Array, "Q K"],
        known: Bool[Array, "Q K"],
    ) -> Float[Array, "Q 2*E+1"]:
        """The earlier event that matches, the one after it, and the log of how many match.

        Where none does, the first two are zeros. The count includes the present event.
        """
        asked = short_product(now, self.query) * (_GAIN / len(self.query) ** 0.5)
        nothing = (now * (asked / 2 + self.threshold[None, 1:])).sum(axis=1, keepdims=True)
        leads = asked @ past.T - (nothing + self.threshold[0]) - _GAIN * self.recency * _log(ages)
        # Over the best match's, so that one exponential gives both the weights and the count.
        leads = jnp.where(known, leads, _NEVER)
        top = jax.lax.stop_gradient(
            jnp.where(ages > 0, leads, 0).max(axis=1, keepdims=True).clip(0)
        )
        odds, even = jnp.exp((leads - top).clip(max=_MOST_LEAD)), jnp.exp(-top.clip(max=_MOST_LEAD))
        earlier = jnp.where(ages > 0, odds, 0)
        if len(now) > 1:
            events = earlier @ jnp.concatenate([past, jnp.roll(past, -1, axis=0)], axis=1)
        else:
            # For one event, its weights are the fewer to move.
            events = (jnp.concatenate([earlier, jnp.roll(earlier, 1, axis=1)]) @ past).reshape(
                1, -1
            )
        events /= even + earlier.sum(axis=1, keepdims=True)
        count = (odds / (even + odds)).sum(axis=1, keepdims=True)
        return jnp.concatenate([events, 2 * jnp.log1p(count) - 2], axis=1)


def blended(
    query: Float[Array, "E E"],
    recency: Float[Array, ""],
    past: Float[Array, "K E"],
    now: Float[Array, "Q E"],
    ages: Int[Array, "Q K"],
    known: Bool[Array, "Q K"],
) -> Float[Array, "Q E"]:
    """The events' mean, by a softmax of their scores. It costs less, and always finds something."""
    scores = now @ query @ past.T - recency * _log(ages)
    return jax.nn.softmax(jnp.where(known, scores, _NEVER)) @ past


def _log(ages: Int[Array, "Q K"]) -> Float[Array, "Q K"]:
    return jnp.log1p(ages.clip(0).astype(jnp.float32))

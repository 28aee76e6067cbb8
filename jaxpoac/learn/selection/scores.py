"""The returns of finished episodes, and the choice that rests on them."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_CONVINCING, _LIKELY = 2.0, 1.0
"""By how many standard errors a challenger must lead. Long episodes are few, so the first alone
would often keep a poor leader."""

TRUE, UNSHIFTED, CLIPPED = VIEWS = range(3)
"""A return as it is; less the shift common to all rewards; and also with outliers clipped."""


class Scores(NamedTuple):
    """The returns of each of several groups."""

    episodes: Float[Array, "*G"]
    mean: Float[Array, "*G"]
    squares: Float[Array, "*G"]
    """The sum of squared differences from the mean."""

    @classmethod
    def of(cls, returns: Float[Array, "L N"], counted: Bool[Array, "G L N"]) -> "Scores":
        episodes = counted.sum(axis=(1, 2), dtype=jnp.float32)
        returns = jnp.broadcast_to(returns, counted.shape)
        # Summing differences keeps the digits of returns that are large and alike.
        top = jnp.where(episodes > 0, returns.max((1, 2), where=counted, initial=-jnp.inf), 0)
        mean = top + (returns - top[:, None, None]).sum((1, 2), where=counted) / episodes.clip(1)
        return cls(
            episodes, mean, ((returns - mean[:, None, None]) ** 2).sum((1, 2), where=counted)
        )

    @property
    def standard_error(self) -> Float[Array, "*G"]:
        return jnp.sqrt(self.squares / (self.episodes * (self.episodes - 1)))

    def joined(self, other: "Scores") -> "Scores":
        episodes, change = self.episodes + other.episodes, other.mean - self.mean
        share = other.episodes / episodes.clip(1)
        squares = self.squares + other.squares + change**2 * self.episodes * share
        return Scores(episodes, self.mean + share * change, squares)


def winner(
    scores: Scores,
    handicaps: Float[Array, " F"],
    reward_range: Float[Array, ""],
    order: tuple[int, ...],
) -> Int[Array, ""]:
    """The first of `order`, unless later ones in turn beat the leader. `scores` is `[VIEWS,F]`.

    Where the true returns cannot tell two apart, two kinds of noise are set aside: that of the
    episodes' lengths, which a shift multiplies, and that of the leader's own huge penalties.
    A likely lead is then enough if returns are sums of small rewards. Where one step can outweigh
    their deviation, they may be skewed, and a few episodes understate the error.
    """
    leader, errors = jnp.int32(order[0]), scores.standard_error
    means = scores.mean - handicaps[None]
    deviation = jnp.sqrt(scores.squares / scores.episodes)[UNSHIFTED, leader]
    enough = jnp.where(reward_range < deviation, _LIKELY, _CONVINCING)
    for challenger in order[1:]:
        leads = means[:, challenger] - means[:, leader]
        margin = _CONVINCING * jnp.hypot(errors[TRUE, challenger], errors[TRUE, leader])
        finer = enough * jnp.hypot(errors[UNSHIFTED, challenger], errors[CLIPPED, leader])
        beats = (leads[TRUE] > margin) | ((leads[TRUE] > -margin) & (leads[UNSHIFTED] > finer))
        leader = jnp.where(beats, challenger, leader)
    return leader

"""The returns of the episodes that streams finish, and the choice that rests on them."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_CONVINCING = 2.0
"""By how many standard errors another finalist must beat the favourite."""


class Scores(NamedTuple):
    """The returns of each of several groups."""

    episodes: Float[Array, " G"]
    mean: Float[Array, " G"]
    squares: Float[Array, " G"]
    """The sum of squared differences from the mean."""

    @classmethod
    def of(cls, returns: Float[Array, "L N"], counted: Bool[Array, "G L N"]) -> "Scores":
        episodes = counted.sum(axis=(1, 2), dtype=jnp.float32)
        returns = jnp.broadcast_to(returns, counted.shape)
        mean = returns.sum(axis=(1, 2), where=counted) / episodes.clip(1)
        return cls(
            episodes, mean, ((returns - mean[:, None, None]) ** 2).sum((1, 2), where=counted)
        )

    @property
    def standard_error(self) -> Float[Array, " G"]:
        return jnp.sqrt(self.squares / (self.episodes * (self.episodes - 1)))

    def joined(self, other: "Scores") -> "Scores":
        episodes, change = self.episodes + other.episodes, other.mean - self.mean
        share = other.episodes / episodes.clip(1)
        squares = self.squares + other.squares + change**2 * self.episodes * share
        return Scores(episodes, self.mean + share * change, squares)

    def winner(self, favourite: int) -> Int[Array, ""]:
        errors = jnp.hypot(self.standard_error, self.standard_error[favourite])
        lead = jnp.nan_to_num(self.mean - self.mean[favourite] - _CONVINCING * errors)
        return jnp.where(lead.max() > 0, lead.argmax(), favourite).astype(jnp.int32)

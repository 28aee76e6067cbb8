"""The returns of finished episodes."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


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

    def pooled(self) -> "Scores":
        """Of one group for each environment, all together.

        Short episodes come in greater numbers, which biases a mean of few. A jackknife over the
        environments removes that.
        """
        episodes, first = self.episodes.sum(), self.mean[self.episodes.argmax()]
        mean = first + (self.episodes * (self.mean - first)).sum() / episodes.clip(1)
        sums = self.episodes * (self.mean - mean)
        count = (self.episodes > 0).sum(dtype=jnp.float32).clip(1)
        bias = (1 / count - 1) * (sums / (episodes - self.episodes).clip(1)).sum()
        return Scores(episodes, mean - bias, (self.squares + sums * (self.mean - mean)).sum())

    def faded(self, kept: Float[Array, "*#G"]) -> "Scores":
        """Each episode counts for `kept` of what it did."""
        return Scores(kept * self.episodes, self.mean, kept * self.squares)

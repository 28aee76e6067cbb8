"""What each head lost to rare penalties late in training. A short evaluation may meet none."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

COUNTS_FROM = 0.5
"""The share of the run after which a head is much like the policy that it will end as."""


class Penalties(NamedTuple):
    """A reward's *excess* is how far it lies below the level at which outliers are clipped."""

    episodes: Float[Array, " K"]
    total: Float[Array, "K 2"]
    """Of the excesses: after any action, and after one that the head's mode stands for."""
    worst: Float[Array, "K 2"]

    @classmethod
    def blank(cls, heads: int) -> "Penalties":
        return cls(jnp.zeros(heads, jnp.float32), *jnp.zeros((2, heads, 2), jnp.float32))

    def after(
        self,
        excess: Float[Array, "L N K"],
        own: Bool[Array, "L N K"],
        typical: Bool[Array, "L N"],
        ends: Bool[Array, "L N"],
    ) -> "Penalties":
        """An action is `typical` if its log-probability is at least the mean, as the mode's is."""
        charged = own[..., None] & jnp.stack([jnp.ones_like(typical), typical], -1)[:, :, None]
        excess = jnp.where(charged, excess.clip(0)[..., None], 0)
        return Penalties(
            self.episodes + (own & ends[..., None]).sum(axis=(0, 1), dtype=jnp.float32),
            self.total + excess.sum(axis=(0, 1)),
            jnp.maximum(self.worst, excess.max(axis=(0, 1))),
        )

    def by_candidate(self) -> Float[Array, "2*K 2"]:
        """The mean excess of an episode, and the worst: for each head's draws, then its mode."""
        return jnp.stack([self.total / self.episodes.clip(1)[:, None], self.worst], -1).reshape(
            -1, 2
        )

"""An episode's latest events. A step writes one row, since moving them all would cost far more."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


class Ring(NamedTuple):
    """The event of step t lies at the place t modulo R. Each `time` is that of the latest."""

    rows: Float[Array, "R E"]

    @classmethod
    def blank(cls, length: int, size: int) -> "Ring":
        return cls(jnp.zeros((length, size), jnp.float32))

    def written(self, time: Int[Array, ""], event: Float[Array, " E"]) -> "Ring":
        place = time % len(self.rows)
        return Ring(self.rows.at[place].set(event, mode="promise_in_bounds", unique_indices=True))

    def after(self, time: Int[Array, ""], events: Float[Array, "L E"]) -> "Ring":
        """As if each had been `written`, as far as the latest episode goes."""
        ages = self.ages(time)
        fresh = events[(len(events) - 1 - ages).clip(0)]
        return Ring(jnp.where(ages[:, None] < len(events), fresh, self.rows))

    def ages(self, time: Int[Array, ""]) -> Int[Array, " R"]:
        """By place. A row that is older than `time` is left from another episode."""
        ages = time % len(self.rows) - jnp.arange(len(self.rows), dtype=jnp.int32)
        return jnp.where(ages < 0, ages + len(self.rows), ages)

    def at_ages(self, ages: Int[Array, " P"], time: Int[Array, ""]) -> Float[Array, "P E"]:
        return self.rows[(time - ages) % len(self.rows)]

    def by_place(self, by_age: Float[Array, "H R"], time: Int[Array, ""]) -> Float[Array, "H R"]:
        """Weights for the rows, which are zero outside the episode."""
        length, twice = len(self.rows), jnp.tile(by_age[:, ::-1], (1, 2))
        first = length - 1 - time % length
        weights = jax.vmap(lambda row: jax.lax.dynamic_slice_in_dim(row, first, length))(twice)
        return jnp.where(jnp.arange(length, dtype=jnp.int32)[None] <= time, weights, 0)

    def in_order(self, time: Int[Array, ""]) -> Float[Array, "R E"]:
        """With the latest last, and zeros before the episode's first."""
        ages = jnp.arange(len(self.rows), dtype=jnp.int32)[::-1]
        return jnp.where(ages[:, None] <= time, self.at_ages(ages, time), 0)

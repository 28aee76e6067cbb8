"""What a network reads: a fixed memory's vector, scaled, and a recurrent cell's output."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpoac.core.masks import choices
from jaxpoac.core.pytrees import over_batch, pytree_dataclass, static
from jaxpoac.core.spaces import Space

_LARGEST = 6.0
_RARE = 0.03
"""An entry that is rarely on is scaled by its reach, since its variance says nothing."""


class Scaler(NamedTuple):
    mean: Float[Array, " D"]
    variance: Float[Array, " D"]
    reach: Float[Array, " D"]

    @classmethod
    def blank(cls, size: int) -> "Scaler":
        return cls(*jnp.zeros((3, size), jnp.float32))

    def scale(self, vectors: Float[Array, "*batch D"]) -> Float[Array, "*batch D"]:
        spread = self.variance + _RARE * self.reach**2
        mean, gain = (
            jnp.broadcast_to(row, vectors.shape)
            for row in (self.mean, jnp.where(spread > 0, jax.lax.rsqrt(spread), 1))
        )
        return ((vectors - mean) * gain).clip(-_LARGEST, _LARGEST)

    def after(self, vectors: Float[Array, "N D"], share: Float[Array, ""]) -> "Scaler":
        """`vectors` are this `share` of all the data."""
        # Sums of differences leave a constant entry with no variance at all.
        mean = self.mean + share * (vectors[0] - self.mean + (vectors - vectors[:1]).mean(axis=0))
        squares = (vectors - mean[None]) ** 2
        earlier = self.variance + (self.mean - mean) ** 2
        variance = (1 - share) * earlier + share * squares.mean(axis=0)
        return Scaler(mean, variance, jnp.maximum(self.reach, jnp.sqrt(squares.max(axis=0))))


class Reading(NamedTuple):
    kept: Any
    """The fixed memory's carry."""
    vector: Float[Array, "*batch D"]
    legal: Bool[Array, "*batch A"] | None
    hidden: Any
    """The cell's carry, and then its output. None without a cell."""


@pytree_dataclass
class Reader:
    """A network policy's memory. It takes one episode or a batch."""

    fixed: Any
    scaler: Scaler
    cell_variables: Any
    cell: Any = static()

    @property
    def observations(self) -> Space:
        return self.fixed.observations

    def first(self, observation: Any) -> Reading:
        def one(observation: Any) -> Reading:
            return self._read(self.fixed.first(observation), self.blank_hidden(), observation)

        observation = self.observations.cast(observation)
        return over_batch(one, self.observations.batch_shape(observation))(observation)

    def advance(self, carry: Reading, action: Any, observation: Any) -> Reading:
        def one(carry: Reading, action: Any, observation: Any) -> Reading:
            kept = self.fixed.advance(carry.kept, action, observation)
            return self._read(kept, carry.hidden, observation)

        observation = self.observations.cast(observation)
        return over_batch(one, self.observations.batch_shape(observation))(
            carry, action, observation
        )

    def inputs(self, carry: Reading) -> Float[Array, "*batch I"]:
        scaled = self.scaler.scale(carry.vector)
        return scaled if self.cell is None else jnp.concatenate([scaled, carry.hidden[1]], axis=-1)

    def blank_hidden(self) -> Any:
        if self.cell is None:
            return None
        return self.cell.initialize_carry(jax.random.key(0), self.scaler.mean.shape), None

    def recur(self, hidden: Any, scaled: Float[Array, " D"]) -> Any:
        with jax.default_matmul_precision("highest"):
            return self.cell.apply(self.cell_variables, hidden[0], scaled)

    def _read(self, kept: Any, hidden: Any, observation: Any) -> Reading:
        vector = self.fixed.read(kept, observation)
        if self.cell is not None:
            hidden = self.recur(hidden, self.scaler.scale(vector))
        return Reading(kept, vector, choices(self.observations, observation), hidden)

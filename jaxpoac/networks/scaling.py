"""Standardising a network's inputs by their running statistics."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

LARGEST = 6.0
_RARE = 0.03
"""An entry that is rarely on is scaled by its reach, since its variance says nothing."""
_SENTINEL_GAP = 100


class Scaler(NamedTuple):
    mean: Float[Array, " D"]
    deviation: Float[Array, " D"]
    reach: Float[Array, " D"]
    """The greatest distance from the mean."""

    @classmethod
    def blank(cls, size: int) -> "Scaler":
        return cls(*jnp.zeros((3, size), jnp.float32))

    def scale(self, vectors: Float[Array, "*batch D"]) -> Float[Array, "*batch D"]:
        spread = jnp.hypot(self.deviation, _RARE**0.5 * self.reach)
        mean, gain = (
            jnp.broadcast_to(row, vectors.shape)
            for row in (self.mean, jnp.where(spread > 0, 1 / spread, 1))
        )
        return ((vectors - mean) * gain).clip(-LARGEST, LARGEST)

    def after(
        self, vectors: Float[Array, "N D"], share: Float[Array, ""], watched: int = 0
    ) -> "Scaler":
        """`vectors` are this `share` of all the data.

        A *sentinel* is one huge value that stands for no reading. If any of the first `watched`
        entries holds one, sentinels count as just outside the readings, which so keep their scale.
        """
        if not watched:
            return self._joined(vectors, share)
        first = Scaler._make(row[:watched] for row in self)
        return jax.lax.cond(
            first._readings(vectors[:, :watched])[0].any(),
            lambda: self._joined(self._without_sentinels(vectors), share),
            lambda: self._joined(vectors, share),
        )

    def _joined(self, vectors: Float[Array, "N D"], share: Float[Array, ""]) -> "Scaler":
        # Sums of differences leave a constant entry with no variance at all.
        mean = self.mean + share * (vectors[0] - self.mean + (vectors - vectors[:1]).mean(axis=0))
        reach = jnp.maximum(self.reach, jnp.abs(vectors - mean[None]).max(axis=0))
        # Dividing first keeps the squares of very large or very small entries within float32.
        gain = jnp.where(reach > 0, 1 / reach, 1)
        moved = jnp.where(share < 1, self.mean - mean, 0)
        earlier = (self.deviation * gain) ** 2 + (moved * gain) ** 2
        now = (((vectors - mean[None]) * gain[None]) ** 2).mean(axis=0)
        return Scaler(mean, reach * jnp.sqrt((1 - share) * earlier + share * now), reach)

    def _without_sentinels(self, vectors: Float[Array, "N D"]) -> Float[Array, "N D"]:
        found, low, high = self._readings(vectors)
        clipped = vectors.clip((2 * low - high)[None], (2 * high - low)[None])
        return jnp.where(found[None], clipped, vectors)

    def _readings(self, vectors: Float[Array, "N D"]) -> tuple[Bool[Array, " D"], Array, Array]:
        """Which entries have a sentinel, and the least and greatest of their other values."""
        sizes = jnp.abs(vectors)
        largest = sizes.max(axis=0)
        near, known = sizes < 0.9 * largest[None], self.reach > 0
        low = vectors.min(axis=0, where=near, initial=jnp.inf)
        high = vectors.max(axis=0, where=near, initial=-jnp.inf)
        # What earlier rounds showed stands in where this one has too few readings.
        centred = jnp.where(known, self.mean, jnp.nan)
        low, high = (
            jnp.fmin(low, centred - self.deviation),
            jnp.fmax(high, centred + self.deviation),
        )
        return (low < high) & (_SENTINEL_GAP * jnp.maximum(-low, high) < largest), low, high

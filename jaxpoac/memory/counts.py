"""Counting: how often the values now on show have been shown in this episode."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.masks import unmasked
from jaxpoac.core.products import MultiDiscrete, Product
from jaxpoac.core.spaces import Discrete, Space

_MOST_PARTS, _MOST_VALUES, _HIGHEST = 4, 256, 31


def counted_pairs(observations: Space) -> list[tuple[slice, slice]]:
    """The places, in an encoding, of each two discrete parts that have the same number of values.

    Either may ask how often the other has shown its value.
    """
    parts = _parts(observations)
    stops = itertools.accumulate(width for width, _ in parts)
    places = [
        (width, slice(stop - width, stop))
        for (width, discrete), stop in zip(parts, stops, strict=True)
        if discrete and 1 < width <= _MOST_VALUES
    ]
    pairs = itertools.permutations(places if len(places) <= _MOST_PARTS else (), 2)
    return [(asks, shows) for (one, asks), (other, shows) in pairs if one == other]


@dataclasses.dataclass(frozen=True)
class WithCounts:
    """A fixed memory whose vector ends with each pair's count, one-hot and as a number."""

    inner: Any

    @property
    def observations(self) -> Space:
        return self.inner.observations

    def first(self, observation: Any) -> tuple[Any, Float[Array, " O"]]:
        return self.inner.first(observation), self.observations.encode(observation)

    def advance(self, carry: tuple[Any, Array], action: Any, observation: Any) -> tuple[Any, Array]:
        totals = carry[1] + self.observations.encode(observation)
        return self.inner.advance(carry[0], action, observation), totals

    def read(self, carry: tuple[Any, Array], observation: Any) -> Float[Array, " D"]:
        seen, pairs = self.observations.encode(observation), counted_pairs(self.observations)
        counts = jnp.stack([(seen[asks] * carry[1][shows]).sum() for asks, shows in pairs])
        levels = jax.nn.one_hot(
            counts.clip(max=_HIGHEST).astype(jnp.int32), _HIGHEST + 1, dtype=jnp.float32
        )
        return jnp.concatenate([self.inner.read(carry[0], observation), levels.ravel(), counts])


def _parts(space: Space) -> list[tuple[int, bool]]:
    """The width of each part's encoding, and whether it is one-hot."""
    if isinstance(space := unmasked(space), Product):
        return [found for part in space.parts for found in _parts(part)]
    if isinstance(space, MultiDiscrete):
        return [(count, True) for count in space.counts]
    return [(space.width, isinstance(space, Discrete))]

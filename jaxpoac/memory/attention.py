"""Attention over an episode's raw events: by lag, by clock and by content.

An event is an observation with the action that led to it. Events are data, not activations, so
nothing that is stored goes stale as the weights change, and no gradient runs through time.
"""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

CONTENT_REACH = 128
_WIDE, _SKETCH, _ACTION_SKETCH = 16, 12, 4
_MOST_CLOCKS = 16
_LAG_HEADS = 2
_CLOCK_LAGS = ((1, -1), (1, 0), (1, 1), (2, -2), (2, -1), (2, 0), (2, 1))
"""Each is a slope and an offset. A slope of 1 replays events in order, and 2 in reverse."""
_LOUDNESS, _GAIN = 2.0, 8.0
"""On what is found, and on the scores, which so become sharp within a few hundred updates."""


class Event(NamedTuple):
    features: Float[Array, "*batch E"]
    clocks: Int[Array, "*batch C"]
    """The step of the episode, and then how often each observed coordinate has been on."""

    @property
    def time(self) -> Int[Array, "*batch"]:
        return self.clocks[..., 0]


class Recall(NamedTuple):
    ring: Float[Array, "*batch E R"]
    """The latest event comes last. There are zeros before the episode's first."""
    event: Event
    found: Float[Array, "*batch F"]


class EventAttention(nn.Module):
    observed: int
    acted: int
    """The lengths of an encoded observation and action."""
    reach: int

    @property
    def event_size(self) -> int:
        return _sketch(self.observed, _WIDE, _SKETCH).shape[1] + min(self.acted, _ACTION_SKETCH)

    @property
    def clock_count(self) -> int:
        return 1 + self.observed * (self.observed <= _MOST_CLOCKS)

    @property
    def size(self) -> int:
        return (_LAG_HEADS + 2) * self.event_size

    def setup(self) -> None:
        zeros, size = functools.partial(nn.initializers.zeros, dtype=jnp.float32), self.event_size
        small = nn.initializers.normal(0.1, jnp.float32)
        self.by_lag = self.param("by_lag", small, (_LAG_HEADS, self.reach))
        self.by_clock = self.param("by_clock", zeros, (self.clock_count * len(_CLOCK_LAGS),))
        self.query = self.param("query", zeros, (size, size))
        self.recency = self.param("recency", zeros, ())

    @nn.nowrap
    def blank(self) -> Recall:
        size, clocks = self.event_size, jnp.zeros(self.clock_count, jnp.int32).at[0].set(-1)
        ring, found = jnp.zeros((size, self.reach), jnp.float32), jnp.zeros(self.size, jnp.float32)
        return Recall(ring, Event(ring[:, 0], clocks), found)

    @nn.nowrap
    def event(
        self, before: Event, seen: Float[Array, " O"], scaled: Float[Array, " O"], taken: Array
    ) -> Event:
        features = [
            row @ _sketch(len(row), *widths) if len(row) > widths[0] else row
            for row, widths in ((scaled, (_WIDE, _SKETCH)), (taken, (_ACTION_SKETCH,) * 2))
        ]
        ticks = jnp.pad(seen[: self.clock_count - 1] > 0, (1, 0), constant_values=True)
        return Event(jnp.concatenate(features), before.clocks + ticks.astype(jnp.int32))

    def __call__(self, ring: Float[Array, "E R"], event: Event) -> Recall:
        """One step of one episode."""
        ring = jnp.concatenate([ring[:, 1:], event.features[:, None]], axis=1)
        by_lag = (ring @ _signed(self.by_lag)[:, ::-1].T).T
        lags, known = self._clock_lags(event.clocks)
        pointed = ring[:, self.reach - 1 - lags]
        by_clock = pointed @ jnp.where(known, _weights(self.by_clock), 0)
        recent = ring[:, -CONTENT_REACH:]
        ages = jnp.arange(recent.shape[1], dtype=jnp.int32)[None, ::-1]
        by_content = self._by_content(recent, event.features[None], ages, event.clocks[:1])[0]
        found = by_lag.ravel(), by_clock, by_content
        return Recall(ring, event, jnp.concatenate(found))

    def unroll(self, rings: Float[Array, "N E R"], events: Event) -> Float[Array, "L N F"]:
        """What `__call__` finds at each of `[L,N]` events, which follow those in `rings`."""
        (steps, streams), reach = events.clocks.shape[:2], self.reach
        time, fresh = events.time, events.features.transpose(1, 2, 0)
        whole = jnp.concatenate([rings, fresh], axis=2)
        ages = np.arange(steps, dtype=np.int32)[:, None] + reach - np.arange(reach + steps)[None]

        # Weights by lag are the same for every stream, so the rings take one product.
        weights = _banded(_signed(self.by_lag), steps)
        old = jnp.einsum("hlr,ner->lnhe", weights[..., :reach], rings)
        carried = time > np.arange(steps, dtype=np.int32)[:, None]
        own = ages[None, :, None, reach:].astype(np.int32) <= time.T[:, :, None, None]
        inside = jnp.where(own, weights[None, ..., reach:].swapaxes(1, 2), 0)
        new = jnp.einsum("nlhk,nek->lnhe", inside, fresh)
        by_lag = jnp.where(carried[..., None, None], old, 0) + new

        # With the pointers first, their sum is one product. Across an inner axis it is slow.
        lags, known = jax.vmap(jax.vmap(self._clock_lags, out_axes=1), out_axes=1)(events.clocks)
        places = np.arange(reach, reach + steps, dtype=np.int32)[None, :, None] - lags
        pointed = jax.vmap(lambda own, at: own.T[at], (0, 2), 2)(whole, places)
        pointed = jnp.where(known[..., None], pointed, 0)
        by_clock = jnp.tensordot(_weights(self.by_clock), pointed, 1)

        recent = slice(-min(reach, CONTENT_REACH) - steps, None)
        by_content = jax.vmap(self._by_content, (0, 1, None, 1), 1)(
            whole[..., recent], events.features, jnp.int32(ages[:, recent]), time
        )
        return jnp.concatenate([by_lag.reshape(steps, streams, -1), by_clock, by_content], axis=-1)

    def _clock_lags(self, clocks: Int[Array, " C"]) -> tuple[Int[Array, " P"], Bool[Array, " P"]]:
        """The lags that the clocks point to, and which of them lie in the episode and in reach."""
        slopes, offsets = np.array(_CLOCK_LAGS, np.int32).T[:, None]
        lags = (clocks[:, None] * slopes + offsets).ravel()
        known = (lags >= 0) & (lags <= clocks[0]) & (lags < self.reach)
        return jnp.where(known, lags, 0), known

    def _by_content(
        self,
        past: Float[Array, "E K"],
        now: Float[Array, "Q E"],
        ages: Int[Array, "Q K"],
        time: Int[Array, " Q"],
    ) -> Float[Array, "Q E"]:
        """A softmax of `now · query · event`, less a learned preference for recent events."""
        scores = now @ self.query @ past
        scores -= _GAIN * self.recency * jnp.log1p(ages.clip(0).astype(jnp.float32))
        known = (ages >= 0) & (ages <= time[:, None]) & (ages < min(self.reach, CONTENT_REACH))
        return jax.nn.softmax(jnp.where(known, scores, -1e9)) @ past.T


def _weights(scores: Float[Array, "... K"]) -> Float[Array, "... K"]:
    """They ignore which events exist, so that every stream can share them."""
    return _LOUDNESS * jax.nn.softmax(_GAIN * scores)


def _signed(scores: Float[Array, "... K"]) -> Float[Array, "... K"]:
    """Were they all positive, a network that read them with the wrong sign would shun its lag."""
    plus, minus = jnp.split(_weights(jnp.concatenate([scores, -scores], axis=-1)), 2, axis=-1)
    return plus - minus


def _banded(by_lag: Float[Array, "H R"], steps: int) -> Float[Array, "H steps R+steps"]:
    """Row l weighs the R events that end with the l-th new one."""
    heads, reach = by_lag.shape
    # Rows that are one longer than they are read back each start one place later.
    row = jnp.pad(by_lag[:, ::-1], ((0, 0), (1, steps)))
    return jnp.tile(row, (1, steps))[:, : steps * (reach + steps)].reshape(heads, steps, -1)


@functools.cache
def _sketch(width: int, most: int, size: int) -> Float[np.ndarray, "width size"]:
    """Saved policies depend on these numbers, and NumPy keeps this generator's fixed."""
    if width <= most:
        return np.eye(width, dtype=np.float32)
    return np.random.RandomState(1).normal(0, width**-0.5, (width, size)).astype(np.float32)

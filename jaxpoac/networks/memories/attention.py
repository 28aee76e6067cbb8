"""Attention over an episode's raw events: by lag, by clock and by content.

An event is an observation with the action that led to it. Events are data, not activations, so
nothing that is stored goes stale as the weights change, and no gradient runs through time.
"""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.projections import gaussian_planes
from jaxpoac.networks.memories.base import TrainedMemory
from jaxpoac.networks.modules import Variables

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


class Attention(TrainedMemory):
    """Its state is a ring `[E,reach]` of events: the latest last, and zeros before the first."""

    name, reaches_heads = "attention", True

    def init(self, key: PRNGKeyArray) -> Variables:
        return self._module.init(jax.random.fold_in(key, 2), self.first(), self.first_event())

    def first(self) -> Float[Array, "E R"]:
        return jnp.zeros((self._module.event_size, self.reach), jnp.float32)

    def step(self, variables: Variables, state: Array, event: Event, scaled: Array) -> Any:
        return self._module.apply(variables, state, event)

    def first_event(self) -> Event:
        clocks = jnp.zeros(self._module.clock_count, jnp.int32)
        return Event(self.first()[:, 0], clocks.at[0].set(-1))

    def event(self, before: Event, vector: Array, scaled: Array, action: Array) -> Event:
        features = [
            row @ gaussian_planes(len(row), size, len(row), seed=1) if len(row) > most else row
            for row, most, size in (
                (scaled[: self.observed], _WIDE, _SKETCH),
                (action, _ACTION_SKETCH, _ACTION_SKETCH),
            )
        ]
        ticks = jnp.pad(vector[: len(before.clocks) - 1] > 0, (1, 0), constant_values=True)
        return Event(jnp.concatenate(features), before.clocks + ticks.astype(jnp.int32))

    def unroll(self, variables: Variables, states: Array, events: Event, *_: Any) -> Any:
        return self._module.apply(variables, states, events, method="unroll")

    def round_bytes(self, length: int, batch: int) -> int:
        events, size = self.reach + length, self._module.event_size
        return 24 * (events * (batch * size + 2 * length) + 2 * (length + 1) * batch * length)

    @property
    def _module(self) -> "EventAttention":
        seen = self.observed if self.observed <= _WIDE else _SKETCH
        clocks = 1 + self.observed * (self.observed <= _MOST_CLOCKS)
        return EventAttention(seen + min(self.acted, _ACTION_SKETCH), clocks, self.reach)


class EventAttention(nn.Module):
    event_size: int
    clock_count: int
    reach: int

    def setup(self) -> None:
        zeros, size = functools.partial(nn.initializers.zeros, dtype=jnp.float32), self.event_size
        small = nn.initializers.normal(0.1, jnp.float32)
        self.by_lag = self.param("by_lag", small, (_LAG_HEADS, self.reach))
        self.by_clock = self.param("by_clock", zeros, (self.clock_count * len(_CLOCK_LAGS),))
        self.query = self.param("query", zeros, (size, size))
        self.recency = self.param("recency", zeros, ())

    def __call__(self, ring: Float[Array, "E R"], event: Event) -> tuple[Array, Float[Array, " F"]]:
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
        return ring, jnp.concatenate(found)

    def unroll(self, rings: Float[Array, "N E R"], events: Event) -> Float[Array, "L N F"]:
        """What `__call__` finds at each of `[L,N]` events, which follow those in `rings`."""
        (steps, envs), reach = events.clocks.shape[:2], self.reach
        time, fresh = events.time, events.features.transpose(1, 2, 0)
        whole = jnp.concatenate([rings, fresh], axis=2)
        ages = np.arange(steps, dtype=np.int32)[:, None] + reach - np.arange(reach + steps)[None]

        # Weights by lag are the same for every environment, so the rings take one product.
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
        return jnp.concatenate([by_lag.reshape(steps, envs, -1), by_clock, by_content], axis=-1)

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
    """They ignore which events exist, so that every environment can share them."""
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

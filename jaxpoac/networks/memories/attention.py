"""Attention over an episode's raw events: by lag, by clock and by content.

An event is an observation with the action that led to it. Events are data, not activations, so
nothing that is stored goes stale as the weights change, and no gradient runs through time.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import short_product
from jaxpoac.core.projections import gaussian_planes
from jaxpoac.networks.memories.base import TrainedMemory
from jaxpoac.networks.memories.matching import Matching, blended
from jaxpoac.networks.memories.rings import Ring
from jaxpoac.networks.memories.whitening import first_frame, refitted
from jaxpoac.networks.modules import Variables
from jaxpoac.networks.scaling import LARGEST

CONTENT_REACH = 128
_DIRECTIONS, _ACTION_ENTRIES = 64, 16
"""The most numbers that an event keeps of an observation and of an action."""
_WIDE, _SKETCH, _ACTION_SKETCH = 16, 12, 4
"""Without copying, an observation past the first length is projected to the second."""
_MOST_CLOCKS = 16
_LAG_HEADS = 2
_CLOCK_LAGS = ((1, -1), (1, 0), (1, 1), (2, -2), (2, -1), (2, 0), (2, 1))
"""Each is a slope and an offset. A slope of 1 replays events in order, and 2 in reverse."""
_LOUDNESS, _GAIN = 2.0, 8.0
"""On what is found, and on the scores, which so become sharp within a few hundred updates."""

Rings = tuple[Ring, ...]


class Event(NamedTuple):
    features: Float[Array, "*batch E"]
    clocks: Int[Array, "*batch C"]
    """The step of the episode, and then how often each observed coordinate has been on."""

    @property
    def time(self) -> Int[Array, "*batch"]:
        return self.clocks[..., 0]


@dataclasses.dataclass(frozen=True)
class Attention(TrainedMemory):
    """Its state is a `Ring` for recall by content and, if it reaches further, one for the lags."""

    copies: bool
    """Whether events are whole and whitened, and recall by content is `Matching`."""

    name, reaches_heads = "attention", True

    def init(self, key: PRNGKeyArray) -> Variables:
        own = self._module.init(jax.random.fold_in(key, 2), self.first({}), self.first_event())
        if not self.copies:
            return own
        return {**own, "whitening": {"frame": first_frame(self.observed, _DIRECTIONS)}}

    def refitted(self, variables: Variables, scaled: Array, share: Array) -> Variables:
        if not self.copies:
            return variables
        frame = refitted(variables["whitening"]["frame"], scaled[:, : self.observed], share)
        return {**variables, "whitening": {"frame": frame}}

    def first(self, variables: Variables) -> Rings:
        lengths = sorted({min(self.reach, CONTENT_REACH), self.reach})
        return tuple(Ring.blank(length, self._module.event_size) for length in lengths)

    def cleared(self, variables: Variables, state: Rings, begins: Bool[Array, ""]) -> Rings:
        """No event is read that is older than its episode."""
        return state

    def before_round(self, state: Rings, event: Event) -> Float[Array, "E R"]:
        return state[-1].in_order(event.time).T

    def step(self, variables: Variables, state: Rings, event: Event, scaled: Array) -> Any:
        return self._module.apply(variables, state, event)

    def first_event(self) -> Event:
        clocks = jnp.zeros(self._module.clock_count, jnp.int32)
        return Event(jnp.zeros(self._module.event_size, jnp.float32), clocks.at[0].set(-1))

    def event(
        self, variables: Variables, before: Event, vector: Array, scaled: Array, action: Array
    ) -> Event:
        taken = _sketched(action, self._acted, self._acted)
        # A one-hot action so gets about the size of a whitened entry.
        taken *= max(self._acted**0.5 / 2, 1) if self.copies else 1
        ticks = jnp.pad(vector[: len(before.clocks) - 1] > 0, (1, 0), constant_values=True)
        features = jnp.concatenate([self._seen(variables, scaled), taken])
        return Event(features, before.clocks + ticks.astype(jnp.int32))

    def reread(self, variables: Variables, events: Event, scaled: Array) -> Event:
        if not self.copies:
            return events
        parts = self._seen(variables, scaled), events.features[..., -self._acted :]
        return events._replace(features=jnp.concatenate(parts, axis=-1))

    def unroll(self, variables: Variables, states: Array, events: Event, *_: Any) -> Any:
        return self._module.apply(variables, states, events, method="unroll")

    def after(self, variables: Variables, states: Rings, events: Event, *_: Any) -> Rings:
        after = jax.vmap(Ring.after, (0, 0, 1))
        return tuple(after(ring, events.time[-1], events.features) for ring in states)

    def round_bytes(self, length: int, batch: int) -> int:
        events, size = self.reach + length, self._module.event_size
        return 24 * (events * (batch * size + 2 * length) + 2 * (length + 1) * batch * length)

    def _seen(self, variables: Variables, scaled: Float[Array, "*batch D"]) -> Array:
        seen = scaled[..., : self.observed]
        if not self.copies:
            return _sketched(seen, _WIDE, _SKETCH)
        return short_product(seen, variables["whitening"]["frame"]).clip(-LARGEST, LARGEST)

    @property
    def _acted(self) -> int:
        return min(self.acted, _ACTION_ENTRIES if self.copies else _ACTION_SKETCH)

    @property
    def _module(self) -> "EventAttention":
        sketch = self.observed if self.observed <= _WIDE else _SKETCH
        seen = min(self.observed, _DIRECTIONS) if self.copies else sketch
        clocks = 1 + self.observed * (self.observed <= _MOST_CLOCKS)
        return EventAttention(seen + self._acted, clocks, self.reach, self.copies)


def _sketched(row: Float[Array, " D"], most: int, size: int) -> Float[Array, " S"]:
    return row @ gaussian_planes(len(row), size, len(row), seed=1) if len(row) > most else row


class EventAttention(nn.Module):
    event_size: int
    clock_count: int
    reach: int
    copies: bool

    def setup(self) -> None:
        zeros, size = functools.partial(nn.initializers.zeros, dtype=jnp.float32), self.event_size
        small = nn.initializers.normal(0.1, jnp.float32)
        self.by_lag = self.param("by_lag", small, (_LAG_HEADS, self.reach))
        if self._has_clocks:
            self.by_clock = self.param("by_clock", zeros, (self.clock_count * len(_CLOCK_LAGS),))
        query = nn.initializers.normal(0.01, jnp.float32) if self.copies else zeros
        self.query = self.param("query", query, (size, size))
        self.recency = self.param("recency", zeros, ())
        if self.copies:
            self.threshold = self.param("threshold", zeros, (size + 1,))

    def __call__(self, rings: Rings, event: Event) -> tuple[Rings, Float[Array, " F"]]:
        """One step of one episode."""
        time, rings = event.time, tuple(own.written(event.time, event.features) for own in rings)
        recent, whole = rings[0], rings[-1]
        found = [(whole.by_place(_signed(self.by_lag), time) @ whole.rows).ravel()]
        if self._has_clocks:
            lags, known = self._clock_lags(event.clocks)
            found.append(jnp.where(known, _weights(self.by_clock), 0) @ whole.at_ages(lags, time))
        asked = event.features[None], recent.ages(time)[None], time[None]
        return rings, jnp.concatenate([*found, self._by_content(recent.rows, *asked)[0]])

    def unroll(self, earlier: Float[Array, "N E R"], events: Event) -> Float[Array, "L N F"]:
        """What `__call__` finds at each of `[L,N]` events, which follow the `earlier` ones."""
        (steps, envs), reach = events.clocks.shape[:2], self.reach
        time, fresh = events.time, events.features.transpose(1, 2, 0)
        whole = jnp.concatenate([earlier, fresh], axis=2)
        ages = np.arange(steps, dtype=np.int32)[:, None] + reach - np.arange(reach + steps)[None]

        # Weights by lag are the same for every environment, so the earlier events take one product.
        weights = _banded(_signed(self.by_lag), steps)
        old = _apart("hlr,ner->nehl", weights[..., :reach], earlier).transpose(3, 0, 2, 1)
        carried = time > np.arange(steps, dtype=np.int32)[:, None]
        own = ages[None, :, None, reach:].astype(np.int32) <= time.T[:, :, None, None]
        inside = jnp.where(own, weights[None, ..., reach:].swapaxes(1, 2), 0)
        new = _apart("nlhk,nek->nlhe", inside, fresh).swapaxes(0, 1)
        by_lag = jnp.where(carried[..., None, None], old, 0) + new

        by_clock = [self._by_clock(whole, events.clocks)] if self._has_clocks else []
        recent = slice(-min(reach, CONTENT_REACH) - steps, None)
        by_content = jax.vmap(self._by_content, (0, 1, None, 1), 1)(
            whole[..., recent].swapaxes(1, 2), events.features, jnp.int32(ages[:, recent]), time
        )
        return jnp.concatenate([by_lag.reshape(steps, envs, -1), *by_clock, by_content], axis=-1)

    @property
    def _has_clocks(self) -> bool:
        """The step alone points only to an episode's first events, which the traces hold."""
        return self.clock_count > 1 or not self.copies

    def _by_clock(self, whole: Float[Array, "N E R+L"], clocks: Int[Array, "L N C"]) -> Array:
        # With the pointers last, their sum and its gradient are products that copy nothing.
        lags, known = jax.vmap(jax.vmap(self._clock_lags))(clocks)
        places = np.arange(self.reach, whole.shape[2], dtype=np.int32)[:, None, None] - lags
        pointed = jax.vmap(lambda own, at: own[:, at], (0, 1))(whole, places)
        pointed = jnp.where(known.swapaxes(0, 1)[:, None], pointed, 0)
        return (pointed @ _weights(self.by_clock)).transpose(2, 0, 1)

    def _clock_lags(self, clocks: Int[Array, " C"]) -> tuple[Int[Array, " P"], Bool[Array, " P"]]:
        """The lags that the clocks point to, and which of them lie in the episode and in reach."""
        slopes, offsets = np.array(_CLOCK_LAGS, np.int32).T[:, None]
        lags = (clocks[:, None] * slopes + offsets).ravel()
        known = (lags >= 0) & (lags <= clocks[0]) & (lags < self.reach)
        return jnp.where(known, lags, 0), known

    def _by_content(
        self,
        past: Float[Array, "K E"],
        now: Float[Array, "Q E"],
        ages: Int[Array, "Q K"],
        time: Int[Array, " Q"],
    ) -> Float[Array, "Q F"]:
        known = (ages >= 0) & (ages <= time[:, None]) & (ages < min(self.reach, CONTENT_REACH))
        if self.copies:
            return Matching(self.query, self.recency, self.threshold).found(past, now, ages, known)
        return blended(self.query, _GAIN * self.recency, past, now, ages, known)


def _apart(subscripts: str, *factors: Array) -> Array:
    """An `einsum` that no transpose is fused into, for which XLA finds no Triton tiling."""
    barrier = jax.lax.optimization_barrier
    return barrier(jnp.einsum(subscripts, *barrier(factors)))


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

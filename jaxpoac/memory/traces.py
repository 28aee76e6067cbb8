"""Memories that need no training, and that a network reads as one vector."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.digits import shortened
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.projections import gaussian_planes
from jaxpoac.core.pytrees import ByIdentity
from jaxpoac.core.spaces import Space

MOST_PRODUCTS = 512
SKETCH = 32
_RECENT_FLOATS, _MOST_RECENT = 192, 8
_FADING = 0.95
_KEPT = (0.7, 0.93, 1.0)
"""The share of each sum that outlasts a step."""


class TraceCarry(NamedTuple):
    event: Float[Array, " E"]
    """The observation, the action that led to it, and their product where that is small."""
    change: Float[Array, " O"]
    first: Float[Array, " O"]
    latch: Float[Array, " E"]
    """Each entry's latest value other than zero."""
    total: Float[Array, " E"]
    recency: Float[Array, " E"]
    """The latch, fading."""
    recent: Float[Array, " R"]
    """The observations and actions of the last few events, latest first."""
    time: Float[Array, " 1"]


@dataclasses.dataclass(frozen=True)
class Traces:
    """Running summaries of an episode's events, none of which has a limit to its reach."""

    observations: Space
    actions: Space
    products: bool = True
    """Whether an event holds the product of its action and observation, where that is small."""
    widest: int = 256
    """A wider observation is traced through `SKETCH` random projections."""

    def first(self, observation: Any) -> TraceCarry:
        seen = self._seen(observation)
        event = self._event(seen, jnp.zeros(self.actions.width, jnp.float32))
        pair = len(seen) + self.actions.width
        recent = jnp.zeros(pair * min(_RECENT_FLOATS // pair, _MOST_RECENT), jnp.float32)
        time = jnp.zeros(1, jnp.float32)
        return TraceCarry(event, jnp.zeros_like(seen), seen, event, event, event, recent, time)

    def advance(self, carry: TraceCarry, action: Any, observation: Any) -> TraceCarry:
        seen, taken = self._seen(observation), self.actions.encode(action)
        event, pair = self._event(seen, taken), carry.event[: len(seen) + len(taken)]
        return TraceCarry(
            event,
            seen - pair[: len(seen)],
            carry.first,
            jnp.where(event != 0, event, carry.latch),
            carry.total + event,
            jnp.where(event != 0, event, _FADING * carry.recency),
            jnp.concatenate([pair, carry.recent])[: len(carry.recent)],
            carry.time + 1,
        )

    @property
    def size(self) -> int:
        """Of what `read` gives."""
        blank = self.observations.blank()
        return jax.eval_shape(lambda: self.read(self.first(blank), blank)).size

    def read(self, carry: TraceCarry, observation: Any) -> Float[Array, " D"]:
        """It begins with the encoded observation, as every memory's vector does."""
        parts = self._shown(carry)._replace(time=jnp.log1p(carry.time))
        whole = [self.observations.encode(observation)] * (self.observations.width > self.widest)
        return jnp.concatenate([*whole, *parts])

    def _shown(self, carry: TraceCarry) -> TraceCarry:
        return carry._replace(total=jnp.sign(carry.total) * jnp.log1p(jnp.abs(carry.total)))

    def _seen(self, observation: Any) -> Float[Array, " O"]:
        seen = self.observations.encode(observation)
        if len(seen) <= self.widest:
            return seen
        return matmul(seen, gaussian_planes(len(seen), SKETCH, SKETCH))

    def _event(self, seen: Float[Array, " O"], taken: Float[Array, " A"]) -> Float[Array, " E"]:
        small = self.products and self.observations.width * len(taken) <= MOST_PRODUCTS
        product = [jnp.outer(taken, seen).ravel()] * (small and self.actions.count is not None)
        return jnp.concatenate([seen, taken, *product])


class SumCarry(NamedTuple):
    event: Float[Array, " E"]
    change: Float[Array, " O"]
    first: Float[Array, " O"]
    latch: Float[Array, " O"]
    sums: Float[Array, "3 E"]
    time: Float[Array, " 1"]


@dataclasses.dataclass(frozen=True)
class Sums(Traces):
    """Fewer traces. All but the latch are linear, and so read no coordinate's meaning."""

    widest: int = 64

    def first(self, observation: Any) -> Any:
        seen, time = self._seen(observation), jnp.zeros(1, jnp.float32)
        event = self._event(seen, jnp.zeros(self.actions.width, jnp.float32))
        return SumCarry(
            event, jnp.zeros_like(seen), seen, seen, jnp.stack([event] * len(_KEPT)), time
        )

    def advance(self, carry: Any, action: Any, observation: Any) -> Any:
        seen = self._seen(observation)
        event = self._event(seen, self.actions.encode(action))
        sums = jnp.float32(_KEPT)[:, None] * carry.sums + event[None]
        change, latch = seen - carry.event[: len(seen)], jnp.where(seen != 0, seen, carry.latch)
        return SumCarry(event, change, carry.first, latch, sums, carry.time + 1)

    def _shown(self, carry: Any) -> Any:
        return carry._replace(sums=carry.sums.ravel())


def traces(observations: Any, actions: Any) -> Traces:
    """The actor-critic's summaries of an episode, as a memory for any learner of your own.

    Args:
        observations: A count, a shape, or a gymnax or Gymnasium space.
        actions: The same.

    Returns:
        A memory of one episode; `vmap` it over several. `first(observation)` and `advance(carry,
            action, observation)` give a carry, and `read(carry, observation)` gives a vector of
            `size` numbers. These are not standardised, so normalise them as you would observations.

    Examples:
        >>> memory = jaxpoac.traces(observations=3, actions=2)
        >>> carry = memory.advance(memory.first(0), 1, 2)
        >>> memory.read(carry, 2).shape == (memory.size,)
        True
    """
    taken = shortened(convert_space(actions, "actions"))
    return Traces(convert_space(observations, "observations"), taken)


@dataclasses.dataclass(frozen=True)
class LastSteps:
    """The observation, and before it the last `length` actions and observations, latest first."""

    observations: Space
    actions: Space
    length: int

    def first(self, observation: Any) -> Float[Array, " D"]:
        past = self.length * (self.actions.width + self.observations.width)
        return jnp.pad(self.observations.encode(observation), (0, past))

    def advance(self, carry: Float[Array, " D"], action: Any, observation: Any) -> Array:
        event = self.observations.encode(observation), self.actions.encode(action)
        return jnp.concatenate([*event, carry])[: len(carry)]

    def read(self, carry: Float[Array, " D"], observation: Any) -> Float[Array, " D"]:
        return carry


@dataclasses.dataclass(frozen=True)
class LastAction:
    """The observation, and the action that led to it."""

    observations: Space
    actions: Space

    def first(self, observation: Any) -> Float[Array, " A"]:
        return jnp.zeros(self.actions.width, jnp.float32)

    def advance(self, carry: Float[Array, " A"], action: Any, observation: Any) -> Array:
        return self.actions.encode(action)

    def read(self, carry: Float[Array, " A"], observation: Any) -> Float[Array, " D"]:
        return jnp.concatenate([self.observations.encode(observation), carry])


@dataclasses.dataclass(frozen=True)
class OwnMemory:
    """A user's memory."""

    observations: Space
    own: ByIdentity

    def first(self, observation: Any) -> Any:
        return jax.tree.map(jnp.asarray, self.own.first(observation))

    def advance(self, carry: Any, action: Any, observation: Any) -> Any:
        return self.own.advance(carry, action, observation)

    def read(self, carry: Any, observation: Any) -> Float[Array, " D"]:
        leaves = (jnp.ravel(leaf).astype(jnp.float32) for leaf in jax.tree.leaves(carry))
        return jnp.concatenate([self.observations.encode(observation), *leaves])

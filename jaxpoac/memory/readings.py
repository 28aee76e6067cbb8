"""What a network reads.

An observation passes the encoder, and then goes to the fixed memory, whose vector is scaled, to the
actions' records, and to attention. A recurrent cell reads the scaled vector. All but the fixed
memory may be absent.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.masks import choices
from jaxpoac.core.products import has_real_part
from jaxpoac.core.pytrees import over_batch, pytree_dataclass, select, static, take
from jaxpoac.core.spaces import Space
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.memory.attention import Event, EventAttention, Recall
from jaxpoac.memory.records import ActionRecords, Record
from jaxpoac.memory.scaling import Scaler

_TRAINED = ("encoder", "attention", "cell")


class Reading(NamedTuple):
    """A network policy's carry."""

    kept: Any
    """The fixed memory's."""
    vector: Float[Array, "*batch D"]
    legal: Bool[Array, "*batch A"] | None
    hidden: Any
    """The cell's carry, and then its output."""
    record: Record | None
    rows: Float[Array, "*batch A F"] | None
    recall: Recall | None

    def shown(self) -> "Reading":
        """The part that training needs of every step."""
        recall = self.recall and self.recall._replace(ring=None, found=None)  # type: ignore[arg-type]
        return self._replace(kept=None, hidden=None, record=None, recall=recall)


class Inputs(NamedTuple):
    vector: Float[Array, "*batch I"]
    rows: Float[Array, "*batch A F"] | None
    recalled: Float[Array, "*batch R"] | None
    time: Int[Array, "*batch"] | None
    """The step of the episode, which attention keeps."""


class Steps(NamedTuple):
    """`[L,N,...]`, as played. What `unroll` does not need is None."""

    scaled: Float[Array, "L N D"]
    begins: Bool[Array, "L N"]
    raw: Any
    """The action before each step and its observation, for a trained encoder."""
    rows: Float[Array, "L N A F"] | None
    events: Event | None


class Sequences(NamedTuple):
    steps: Steps
    start: Any
    """`[N,...]`: the carries of the fixed memory, the cell and attention before the first step."""

    def of(self, chosen: Int[Array, " B"]) -> "Sequences":
        steps = jax.tree.map(lambda leaf: leaf[:, chosen], self.steps)
        return Sequences(steps, take(self.start, chosen))

    def but_last(self) -> "Sequences":
        return Sequences(take(self.steps, slice(-1)), self.start)


@pytree_dataclass
class Reader:
    """A network policy's memory. `first` and `advance` take one episode or a batch."""

    scaler: Scaler
    variables: dict[str, Any]
    """Those of the `encoder`, of `attention` and of the `cell`."""
    observations: Space = static()
    distribution: Any = static()
    """Of the actions."""
    encoder: Any = static()
    """A Linen module, or None to give the memories the observation itself."""
    fixed: Any = static()
    records: ActionRecords | None = static()
    attention: EventAttention | None = static()
    cell: Any = static()

    @property
    def needs_order(self) -> bool:
        """Whether training must take each environment's steps together."""
        return any(getattr(self, name) is not None for name in _TRAINED)

    @property
    def real_entries(self) -> int:
        """How many of a vector's first entries may be real numbers from the environment."""
        return self.fixed.observations.width * has_real_part(self.fixed.observations)

    def filled(self, scaler: Scaler, variables: dict[str, Any]) -> "Reader":
        own = {name: variables[name] for name in _TRAINED if name in variables}
        return dataclasses.replace(self, scaler=scaler, variables=own)

    def first(self, observation: Any) -> Reading:
        def one(observation: Any) -> Reading:
            seen = self.encode(observation)
            return self._read(self._begun(seen), self.distribution.space.blank(), seen, observation)

        observation = self.observations.cast(observation)
        return over_batch(one, self.observations.batch_shape(observation))(observation)

    def advance(self, carry: Reading, action: Any, observation: Any) -> Reading:
        def one(carry: Reading, action: Any, observation: Any) -> Reading:
            seen = self.encode(observation)
            return self._read(self._moved(carry, action, seen), action, seen, observation)

        observation = self.observations.cast(observation)
        return over_batch(one, self.observations.batch_shape(observation))(
            carry, action, observation
        )

    def step(
        self, carry: Reading, action: Any, observation: Any, begins: Bool[Array, " N"]
    ) -> Reading:
        """For a batch: `first` where an episode `begins`, and `advance` elsewhere."""

        def one(carry: Reading, action: Any, observation: Any, begins: Array) -> Reading:
            seen = self.encode(observation)
            carries = select(begins, self._begun(seen), self._moved(carry, action, seen))
            action = select(begins, self.distribution.space.blank(), action)
            return self._read(carries, action, seen, observation)

        return jax.vmap(one)(carry, action, self.observations.cast(observation), begins)

    def inputs(self, carry: Reading) -> Inputs:
        vector = self.scaler.scale(carry.vector)
        if self.cell is not None:
            vector = jnp.concatenate([vector, carry.hidden[1]], axis=-1)
        if (recall := carry.recall) is None:
            return Inputs(vector, carry.rows, None, None)
        return Inputs(vector, carry.rows, recall.found, recall.event.time)

    def sequences(self, start: Any, steps: Trajectory, scaled: Float[Array, "L N D"]) -> Sequences:
        """`start` has the `carry` and the `action` that came before `steps`."""
        raw, kept, recall = None, None, start.carry.recall
        if self.encoder is not None:
            before = jax.tree.map(
                lambda first, rest: jnp.concatenate([first[None], rest]), start.action, steps.action
            )
            raw, kept = (before, steps.observation), start.carry.kept
        events = recall and steps.carry.recall.event
        carries = kept, start.carry.hidden and start.carry.hidden[0], recall and recall.ring
        return Sequences(Steps(scaled, steps.ended, raw, steps.carry.rows, events), carries)

    def unroll(self, sequences: Sequences) -> Inputs:
        """The `inputs` of every step, as a function of the variables."""
        steps, (kept, hidden, rings) = sequences
        vector = steps.scaled if self.encoder is None else self._unroll_fixed(kept, steps)
        recalled: Any = None
        if self.attention is not None:
            variables = self.variables["attention"]
            recalled = self.attention.apply(variables, rings, steps.events, method="unroll")
        if self.cell is not None:
            outputs = jax.vmap(self._unroll_cell, (0, 1, 1), 1)(hidden, vector, steps.begins)
            vector = jnp.concatenate([vector, outputs], axis=-1)
        return Inputs(
            vector, steps.rows, recalled, None if steps.events is None else steps.events.time
        )

    def encode(self, observation: Any) -> Any:
        if self.encoder is None:
            return observation
        return self.encoder.apply(self.variables["encoder"], observation).astype(jnp.float32)

    def blank_hidden(self) -> Any:
        return self.cell.initialize_carry(jax.random.key(0), self.scaler.mean.shape)

    def recur(self, hidden: Any, scaled: Float[Array, " D"]) -> Any:
        return self.cell.apply(self.variables["cell"], hidden, scaled)

    def _begun(self, seen: Any) -> tuple:
        """The first carries of the fixed memory, the records, attention and the cell."""
        return (
            self.fixed.first(seen),
            self.records and self.records.first(seen),
            self.attention and self.attention.blank(),
            self.cell and self.blank_hidden(),
        )

    def _moved(self, carry: Reading, action: Any, seen: Any) -> tuple:
        return (
            self.fixed.advance(carry.kept, action, seen),
            self.records and self.records.advance(carry.record, action, seen),  # type: ignore[arg-type]
            carry.recall,
            self.cell and carry.hidden[0],
        )

    def _read(self, carries: tuple, action: Any, seen: Any, observation: Any) -> Reading:
        kept, record, recall, hidden = carries
        vector = self.fixed.read(kept, seen)
        scaled = self.scaler.scale(vector)
        if self.attention is not None:
            now = slice(self.attention.observed)
            taken = self.distribution.encode(action)
            event = self.attention.event(recall.event, vector[now], scaled[now], taken)
            recall = self.attention.apply(self.variables["attention"], recall.ring, event)
        if self.cell is not None:
            hidden = self.recur(hidden, scaled)
        rows = None if self.records is None else self.records.read(record)
        legal = choices(self.observations, observation)
        return Reading(kept, vector, legal, hidden, record, rows, recall)

    def _unroll_fixed(self, kept: Any, steps: Steps) -> Float[Array, "L N D"]:
        def advance(kept: Any, action: Any, seen: Array, begins: Array) -> tuple[Any, Array]:
            kept = select(begins, self.fixed.first(seen), self.fixed.advance(kept, action, seen))
            return kept, self.fixed.read(kept, seen)

        rows = steps.raw[0], over_batch(self.encode, steps.begins.shape)(steps.raw[1]), steps.begins
        vectors = jax.lax.scan(lambda kept, row: jax.vmap(advance)(kept, *row), kept, rows)[1]
        return self.scaler.scale(vectors)

    def _unroll_cell(
        self, carry: Any, scaled: Float[Array, "L D"], begins: Bool[Array, " L"]
    ) -> Float[Array, "L C"]:
        """By the cell's own `unroll`, or else by a scan of its step."""
        if getattr(self.cell, "unrolls", hasattr(self.cell, "unroll")):
            return self.cell.apply(self.variables["cell"], carry, scaled, begins, method="unroll")

        def advance(carry: Any, step: tuple[Array, Array]) -> tuple[Any, Array]:
            return self.recur(select(step[1], self.blank_hidden(), carry), step[0])

        return jax.lax.scan(advance, carry, (scaled, begins))[1]

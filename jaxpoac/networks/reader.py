"""What a network reads.

An observation passes the encoder, and then goes to the fixed memory, whose vector is scaled, to the
actions' records. The trained memories read the scaled vector. All but the fixed memory may be
absent.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.masks import choices
from jaxpoac.core.products import has_real_part
from jaxpoac.core.pytrees import over_batch, pytree_dataclass, select, static, take
from jaxpoac.core.spaces import Space
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.memory.records import ActionRecords, Record
from jaxpoac.networks.memories.attention import Attention
from jaxpoac.networks.memories.base import Recall, TrainedMemory
from jaxpoac.networks.scaling import Scaler


class Reading(NamedTuple):
    """A network policy's carry."""

    kept: Any
    """The fixed memory's."""
    vector: Float[Array, "*batch D"]
    legal: Bool[Array, "*batch A"] | None
    record: Record | None
    rows: Float[Array, "*batch A F"] | None
    trained: dict[str, Recall]

    def shown(self) -> "Reading":
        """The part that training needs of every step."""
        absent: Any = None
        trained = {name: own._replace(state=absent) for name, own in self.trained.items()}
        return self._replace(kept=None, record=None, trained=trained)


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
    events: dict[str, Any]


class Sequences(NamedTuple):
    steps: Steps
    start: Any
    """`[N,...]`: the carries of the fixed memory and of the trained ones before the first step."""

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
    """Those of the `encoder`, and of each trained memory by its name."""
    observations: Space = static()
    distribution: Any = static()
    """Of the actions."""
    encoder: Any = static()
    """A Linen module, or None to give the memories the observation itself."""
    fixed: Any = static()
    records: ActionRecords | None = static()
    trained: tuple[TrainedMemory, ...] = static()

    @property
    def needs_order(self) -> bool:
        """Whether training must take each environment's steps together."""
        return self.encoder is not None or bool(self.trained)

    @property
    def real_entries(self) -> int:
        """How many of a vector's first entries may be real numbers from the environment."""
        return self.fixed.observations.width * has_real_part(self.fixed.observations)

    def filled(self, scaler: Scaler, variables: dict[str, Any]) -> "Reader":
        own = {name: variables[name] for name in variables if name != "network"}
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
            *fixed, trained = select(begins, self._begun(seen), self._moved(carry, action, seen))
            for own in self.trained:
                state = own.cleared(self.variables[own.name], carry.trained[own.name].state, begins)
                trained[own.name] = state, trained[own.name][1]
            action = select(begins, self.distribution.space.blank(), action)
            return self._read((*fixed, trained), action, seen, observation)

        return jax.vmap(one)(carry, action, self.observations.cast(observation), begins)

    def init(self, key: PRNGKeyArray) -> dict[str, Any]:
        """The first `variables`."""
        variables = {memory.name: memory.init(key) for memory in self.trained}
        if self.encoder is not None:
            blank = self.observations.blank()
            variables["encoder"] = self.encoder.init(jax.random.fold_in(key, 1), blank)
        return variables

    def refitted(
        self, variables: dict[str, Any], scaled: Float[Array, "N D"], share: Float[Array, ""]
    ) -> dict[str, Any]:
        """With the trained memories' statistics moved by a round, this `share` of all the data."""
        return variables | {
            own.name: own.refitted(variables[own.name], scaled, share) for own in self.trained
        }

    def inputs(self, carry: Reading) -> Inputs:
        outputs = [carry.trained[memory.name].output for memory in self.trained]
        return self._inputs(self.scaler.scale(carry.vector), carry.rows, _events(carry), outputs)

    def sequences(self, start: Any, steps: Trajectory, scaled: Float[Array, "L N D"]) -> Sequences:
        """`start` has the `carry` and the `action` that came before `steps`."""
        raw, kept = None, None
        if self.encoder is not None:
            before = jax.tree.map(
                lambda first, rest: jnp.concatenate([first[None], rest]), start.action, steps.action
            )
            raw, kept = (before, steps.observation), start.carry.kept
        states = {
            own.name: jax.vmap(own.before_round)(*start.carry.trained[own.name][:2])
            for own in self.trained
        }
        recorded = Steps(scaled, steps.ended, raw, steps.carry.rows, _events(steps.carry))
        return Sequences(recorded, (kept, states))

    def unroll(self, sequences: Sequences) -> Inputs:
        """The `inputs` of every step, as a function of the variables."""
        steps, (kept, states) = sequences
        scaled, events = steps.scaled, steps.events
        if self.encoder is not None:
            scaled = self._unroll_fixed(kept, steps)
            events = {
                own.name: own.reread(self.variables[own.name], events[own.name], scaled)
                for own in self.trained
            }
        parts = self.variables, states, events
        outputs = [
            memory.unroll(*(part[memory.name] for part in parts), scaled, steps.begins)  # type: ignore[call-arg]
            for memory in self.trained
        ]
        return self._inputs(scaled, steps.rows, steps.events, outputs)

    def caught_up(self, first: Reading, sequences: Sequences, last: Reading) -> Reading:
        """`last`, to which `sequences` lead from `first`, with no need to step a trained memory."""
        steps, trained = sequences.steps, dict(last.trained)
        for own in self.trained:
            rows = steps.events[own.name], steps.scaled, steps.begins
            state = own.after(self.variables[own.name], first.trained[own.name].state, *rows)
            trained[own.name] = trained[own.name]._replace(state=state)
        return last._replace(trained=trained)

    def encode(self, observation: Any) -> Any:
        if self.encoder is None:
            return observation
        return self.encoder.apply(self.variables["encoder"], observation).astype(jnp.float32)

    def _inputs(self, scaled: Array, rows: Any, events: dict[str, Any], outputs: list) -> Inputs:
        vector, recalled = [scaled], list[Array]()
        for memory, output in zip(self.trained, outputs, strict=True):
            (recalled if memory.reaches_heads else vector).append(output)
        time = events[Attention.name].time if Attention.name in events else None
        joined = jnp.concatenate(recalled, axis=-1) if recalled else None
        return Inputs(jnp.concatenate(vector, axis=-1), rows, joined, time)

    def _begun(self, seen: Any) -> tuple:
        """The first carries of the fixed memory, the records and the trained memories."""
        return (
            self.fixed.first(seen),
            self.records and self.records.first(seen),
            {
                own.name: (own.first(self.variables[own.name]), own.first_event())
                for own in self.trained
            },
        )

    def _moved(self, carry: Reading, action: Any, seen: Any) -> tuple:
        return (
            self.fixed.advance(carry.kept, action, seen),
            self.records and self.records.advance(carry.record, action, seen),  # type: ignore[arg-type]
            {name: (own.state, own.event) for name, own in carry.trained.items()},
        )

    def _read(self, carries: tuple, action: Any, seen: Any, observation: Any) -> Reading:
        kept, record, before = carries
        vector, trained = self.fixed.read(kept, seen), {}
        scaled, taken = self.scaler.scale(vector), self.distribution.encode(action)
        for memory in self.trained:
            (state, event), variables = before[memory.name], self.variables[memory.name]
            event = memory.event(variables, event, vector, scaled, taken)
            state, output = memory.step(variables, state, event, scaled)
            trained[memory.name] = Recall(state, event, output)
        rows = None if self.records is None else self.records.read(record)
        return Reading(kept, vector, choices(self.observations, observation), record, rows, trained)

    def _unroll_fixed(self, kept: Any, steps: Steps) -> Float[Array, "L N D"]:
        def advance(kept: Any, action: Any, seen: Array, begins: Array) -> tuple[Any, Array]:
            kept = select(begins, self.fixed.first(seen), self.fixed.advance(kept, action, seen))
            return kept, self.fixed.read(kept, seen)

        rows = steps.raw[0], over_batch(self.encode, steps.begins.shape)(steps.raw[1]), steps.begins
        vectors = jax.lax.scan(lambda kept, row: jax.vmap(advance)(kept, *row), kept, rows)[1]
        return self.scaler.scale(vectors)


def _events(carry: Reading) -> dict[str, Any]:
    return {name: own.event for name, own in carry.trained.items()}

"""What a network reads: observation -> encoder -> fixed memory -> scaler -> recurrent cell."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.masks import choices
from jaxpoac.core.products import has_real_part
from jaxpoac.core.pytrees import over_batch, pytree_dataclass, select, select_rows, static, take
from jaxpoac.core.spaces import Space
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.memory.scaling import Scaler


class Reading(NamedTuple):
    kept: Any
    """The fixed memory's carry."""
    vector: Float[Array, "*batch D"]
    legal: Bool[Array, "*batch A"] | None
    hidden: Any
    """The cell's carry, and then its output. None without a cell."""


class Sequences(NamedTuple):
    """What `unroll` needs of N environments' steps. What it does not need is None."""

    scaled: Float[Array, "L N D"]
    """The fixed memory's vectors, as they were played."""
    begins: Bool[Array, "L N"]
    events: Any
    """`[L,N,...]`: each step's observation and the action before it, for a trained encoder."""
    kept: Any
    hidden: Any
    """`[N,...]`: the two carries before the first step."""

    def of(self, chosen: Int[Array, " B"]) -> "Sequences":
        by_step = jax.tree.map(lambda leaf: leaf[:, chosen], self[:3])
        return Sequences(*by_step, *take(self[3:], chosen))

    def but_last(self) -> "Sequences":
        return Sequences(*take(self[:3], slice(-1)), *self[3:])


@pytree_dataclass
class Reader:
    """A network policy's memory. `first` and `advance` take one episode or a batch."""

    scaler: Scaler
    variables: dict[str, Any]
    """Those of the `encoder` and the `cell`."""
    observations: Space = static()
    encoder: Any = static()
    """A Linen module, or None to give the fixed memory the observation itself."""
    fixed: Any = static()
    cell: Any = static()

    @property
    def trains_through_time(self) -> bool:
        return self.encoder is not None or self.cell is not None

    @property
    def real_entries(self) -> int:
        """How many of a vector's first entries may be real numbers from the environment."""
        return self.fixed.observations.width * has_real_part(self.fixed.observations)

    def filled(self, scaler: Scaler, variables: dict[str, Any]) -> "Reader":
        own = {name: variables[name] for name in ("encoder", "cell") if name in variables}
        return dataclasses.replace(self, scaler=scaler, variables=own)

    def first(self, observation: Any) -> Reading:
        def one(observation: Any) -> Reading:
            seen = self.encode(observation)
            return self._read(self.fixed.first(seen), self.blank_hidden(), seen, observation)

        observation = self.observations.cast(observation)
        return over_batch(one, self.observations.batch_shape(observation))(observation)

    def advance(self, carry: Reading, action: Any, observation: Any) -> Reading:
        def one(carry: Reading, action: Any, observation: Any) -> Reading:
            seen = self.encode(observation)
            kept = self.fixed.advance(carry.kept, action, seen)
            return self._read(kept, carry.hidden, seen, observation)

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
            kept = self._remember(carry.kept, action, seen, begins)
            hidden = carry.hidden and (
                select(begins, self.blank_hidden()[0], carry.hidden[0]),
                None,
            )
            return self._read(kept, hidden, seen, observation)

        return jax.vmap(one)(carry, action, self.observations.cast(observation), begins)

    def inputs(self, carry: Reading) -> Float[Array, "*batch I"]:
        scaled = self.scaler.scale(carry.vector)
        return scaled if self.cell is None else jnp.concatenate([scaled, carry.hidden[1]], axis=-1)

    def sequences(self, start: Any, steps: Trajectory, scaled: Float[Array, "L N D"]) -> Sequences:
        """`start` has the `carry` and the `action` that came before `steps`."""
        if self.encoder is None:
            return Sequences(scaled, steps.ended, None, None, start.carry.hidden)
        before = jax.tree.map(
            lambda first, rest: jnp.concatenate([first[None], rest]), start.action, steps.action
        )
        events = before, steps.observation
        return Sequences(scaled, steps.ended, events, start.carry.kept, start.carry.hidden)

    def unroll(self, sequences: Sequences) -> Float[Array, "L N I"]:
        """The `inputs` of every step, as a function of the variables."""
        scaled = sequences.scaled if self.encoder is None else self._unroll_fixed(sequences)
        if self.cell is None:
            return scaled
        outputs = jax.vmap(self._unroll_cell, (0, 1, 1), 1)(
            sequences.hidden[0], scaled, sequences.begins
        )
        return jnp.concatenate([scaled, outputs], axis=-1)

    def encode(self, observation: Any) -> Any:
        if self.encoder is None:
            return observation
        with jax.default_matmul_precision("highest"):
            return self.encoder.apply(self.variables["encoder"], observation).astype(jnp.float32)

    def blank_hidden(self) -> Any:
        if self.cell is None:
            return None
        return self.cell.initialize_carry(jax.random.key(0), self.scaler.mean.shape), None

    def recur(self, hidden: Any, scaled: Float[Array, " D"]) -> Any:
        with jax.default_matmul_precision("highest"):
            return self.cell.apply(self.variables["cell"], hidden[0], scaled)

    def _remember(self, kept: Any, action: Any, seen: Any, begins: Bool[Array, ""]) -> Any:
        return select(begins, self.fixed.first(seen), self.fixed.advance(kept, action, seen))

    def _read(self, kept: Any, hidden: Any, seen: Any, observation: Any) -> Reading:
        vector = self.fixed.read(kept, seen)
        if self.cell is not None:
            hidden = self.recur(hidden, self.scaler.scale(vector))
        return Reading(kept, vector, choices(self.observations, observation), hidden)

    def _unroll_fixed(self, sequences: Sequences) -> Float[Array, "L N D"]:
        def advance(kept: Any, step: tuple) -> tuple[Any, Array]:
            kept = jax.vmap(self._remember)(kept, *step)
            return kept, jax.vmap(self.fixed.read)(kept, step[1])

        (action, observation), begins = sequences.events, sequences.begins
        seen = over_batch(self.encode, begins.shape)(observation)
        return self.scaler.scale(jax.lax.scan(advance, sequences.kept, (action, seen, begins))[1])

    def _unroll_cell(
        self, carry: Any, scaled: Float[Array, "L D"], begins: Bool[Array, " L"]
    ) -> Float[Array, "L C"]:
        """By the cell's own `unroll`, or else by a scan of its step."""
        if getattr(self.cell, "unrolls", hasattr(self.cell, "unroll")):
            with jax.default_matmul_precision("highest"):
                return self.cell.apply(
                    self.variables["cell"], carry, scaled, begins, method="unroll"
                )

        def advance(carry: Any, step: tuple[Array, Array]) -> tuple[Any, Array]:
            return self.recur((select_rows(step[1], self.blank_hidden()[0], carry),), step[0])

        return jax.lax.scan(advance, carry, (scaled, begins))[1]

"""Recurrent cells. In training a gated cell keeps only its recurrence in the loop over time."""

import dataclasses
import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.networks.memories.base import TrainedMemory
from jaxpoac.networks.modules import Variables


@dataclasses.dataclass(frozen=True)
class Recurrent(TrainedMemory):
    """Any Flax cell: one of those below, or a user's."""

    cell: Any

    name = "cell"

    @classmethod
    def of_kind(cls, kind: type["GatedCell"], **sizes: int) -> "Recurrent":
        return cls(cell=kind(sizes["width"]), **sizes)

    def init(self, key: PRNGKeyArray) -> Variables:
        return self.cell.init(key, self.first({}), jnp.zeros(self.inputs, jnp.float32))

    def first(self, variables: Variables) -> Any:
        return self.cell.initialize_carry(jax.random.key(0), (self.inputs,))

    def step(self, variables: Variables, state: Any, event: None, scaled: Array) -> Any:
        return self.cell.apply(variables, state, scaled)

    def first_event(self) -> None:
        return None

    def event(self, *_: Any) -> None:
        return None

    def unroll(
        self, variables: Variables, states: Any, events: None, scaled: Array, begins: Array
    ) -> Float[Array, "L N F"]:
        if not getattr(self.cell, "unrolls", hasattr(self.cell, "unroll")):
            return super().unroll(variables, states, events, scaled, begins)
        own = functools.partial(self.cell.apply, variables, method="unroll")
        return jax.vmap(own, (0, 1, 1), 1)(states, scaled, begins)


class GatedCell(nn.Module):
    """A ReLU embedding of the inputs drives `gates` gates of `width` units."""

    width: int
    gates: ClassVar[int]
    states: ClassVar[int]

    def setup(self) -> None:
        self.embed, self.drive = nn.Dense(self.width), nn.Dense(self.gates * self.width)
        blocks = nn.initializers.orthogonal(self.gates**0.5, dtype=jnp.float32)
        self.recurrence = self.param("recurrence", blocks, (self.width, self.gates * self.width))

    @nn.nowrap
    def initialize_carry(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "S W"]:
        return jnp.zeros((self.states, self.width), jnp.float32)

    def __call__(self, carry: Float[Array, "S W"], inputs: Float[Array, " I"]) -> tuple[Any, Array]:
        carry = self.move(
            carry, self.drive(nn.relu(self.embed(inputs))), carry[0] @ self.recurrence
        )
        return carry, carry[0]

    def unroll(
        self, carry: Float[Array, "S W"], inputs: Float[Array, "L I"], resets: Bool[Array, " L"]
    ) -> Float[Array, "L W"]:
        recurrence, move = self.recurrence, self.move

        def advance(carry: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            carry = jnp.where(step[1], 0, carry)
            carry = move(carry, step[0], carry[0] @ recurrence)
            return carry, carry[0]

        return jax.lax.scan(advance, carry, (self.drive(nn.relu(self.embed(inputs))), resets))[1]

    @staticmethod
    def move(carry: Float[Array, "S W"], drive: Array, echo: Array) -> Float[Array, "S W"]:
        """From the inputs' and the last output's shares of the gates. Row 0 is the output."""
        raise NotImplementedError


class GRU(GatedCell):
    """Cho et al. (2014)."""

    gates, states = 3, 1

    @staticmethod
    def move(carry: Float[Array, "1 W"], drive: Array, echo: Array) -> Float[Array, "1 W"]:
        (reset, keep, new), own = jnp.split(drive, 3), jnp.split(echo, 3)
        keep = nn.sigmoid(keep + own[1] + 1)
        new = jnp.tanh(new + nn.sigmoid(reset + own[0]) * own[2])
        return (keep * carry[0] + (1 - keep) * new)[None]


class LSTM(GatedCell):
    """Hochreiter and Schmidhuber (1997), with a forget gate."""

    gates, states = 4, 2

    @staticmethod
    def move(carry: Float[Array, "2 W"], drive: Array, echo: Array) -> Float[Array, "2 W"]:
        admit, keep, new, show = jnp.split(drive + echo, 4)
        stored = nn.sigmoid(keep + 1) * carry[1] + nn.sigmoid(admit) * jnp.tanh(new)
        return jnp.stack([nn.sigmoid(show) * jnp.tanh(stored), stored])

"""What a trained memory offers. A new one subclasses `TrainedMemory`, and is listed in `table`."""

import abc
import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.pytrees import select
from jaxpoac.networks.modules import Variables


class Recall(NamedTuple):
    """A trained memory's carry."""

    state: Any
    event: Any
    output: Float[Array, "*batch F"]


@dataclasses.dataclass(frozen=True)
class TrainedMemory(abc.ABC):
    """At each step it reads the scaled vector of the fixed memory, and an *event*.

    An event is data that no gradient shapes, so a round records it for training.
    """

    inputs: int
    """The length of the vector. Its first `observed` entries are the encoded observation."""
    observed: int
    acted: int
    """The length of an encoded action."""
    width: int
    reach: int

    name: ClassVar[str]
    """Of its variables and its carry, in stored files."""
    reaches_heads: ClassVar[bool] = False
    """Whether its output goes to the heads as well as to the trunk."""

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> Variables:
        """Its `params` are trained. Every memory gets the same key."""

    @abc.abstractmethod
    def first(self, variables: Variables) -> Any:
        """The state before an episode's first step."""

    @abc.abstractmethod
    def step(
        self, variables: Variables, state: Any, event: Any, scaled: Float[Array, " D"]
    ) -> tuple[Any, Float[Array, " F"]]:
        """The next state and the output, for one episode."""

    def cleared(self, variables: Variables, state: Any, begins: Bool[Array, ""]) -> Any:
        """The state from which to step, given whether an episode `begins`."""
        return select(begins, self.first(variables), state)

    def before_round(self, state: Any, event: Any) -> Any:
        """What `unroll` starts from, given the state and the event of the step before."""
        return state

    def first_event(self) -> Any:
        return jnp.zeros(self.acted, jnp.float32)

    def refitted(
        self, variables: Variables, scaled: Float[Array, "N D"], share: Float[Array, ""]
    ) -> Variables:
        """With its statistics, if it has any, moved by a round that is this `share` of the data."""
        return variables

    def event(
        self, variables: Variables, before: Any, vector: Array, scaled: Array, action: Array
    ) -> Any:
        """By default, the action that led to this step."""
        return action

    def reread(self, variables: Variables, events: Any, scaled: Float[Array, "L N D"]) -> Any:
        """Recorded events as a function of `scaled`, so that they can train an encoder."""
        return events

    def unroll(
        self,
        variables: Variables,
        states: Any,
        events: Any,
        scaled: Float[Array, "L N D"],
        begins: Bool[Array, "L N"],
    ) -> Float[Array, "L N F"]:
        """The outputs of `step`, from N `states` that reset where an episode `begins`."""
        return self._stepped(variables, states, events, scaled, begins)[1]

    def after(self, variables: Variables, states: Any, *rows: Any) -> Any:
        """The states after the steps that `unroll` takes, from those of `step`."""
        return self._stepped(variables, states, *rows)[0]

    def _stepped(self, variables: Variables, states: Any, *rows: Any) -> tuple[Any, Array]:
        def advance(state: Any, row: tuple[Any, Array, Array]) -> tuple[Any, Array]:
            return self.step(variables, self.cleared(variables, state, row[2]), *row[:2])

        return jax.vmap(functools.partial(jax.lax.scan, advance), (0, 1), (0, 1))(states, rows)

    def round_bytes(self, length: int, batch: int) -> int:
        """What training on a round takes, where that could outgrow the round's own steps."""
        return 0

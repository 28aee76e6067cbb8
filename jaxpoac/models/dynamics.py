"""The operations through which exact code reaches a model with finitely many states."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import static

States = slice | Int[np.ndarray, " K"]
EVERY_STATE = slice(None)


@dataclasses.dataclass(frozen=True)
class Names:
    """What a model calls its states, actions and observations; None where it only counts them.

    Attributes:
        states: A word for each state.
        actions: A word for each action.
        observations: A word for each observation.

    Examples:
        >>> jaxpoac.load("tiger").names.actions
        ('listen', 'open-left', 'open-right')
    """

    states: tuple[str, ...] | None = None
    actions: tuple[str, ...] | None = None
    observations: tuple[str, ...] | None = None


class DiscreteModel(Env):
    """An environment with counted actions and observations, which can be put as `Dynamics`."""

    start: Any

    @abc.abstractmethod
    def dynamics(self) -> "Dynamics":
        """This model in float64 NumPy."""


class Dynamics(DiscreteModel):
    """A model that gives `push`, `pull`, `reward_at`, its `emission` and its `start`.

    How it stores its transitions is its own affair. With `emission[S,O]` the start state emits the
    first observation. With `emission[A,S,O]`, indexed by the action taken and the state reached,
    the first observation shows only the `visible` part of the state.
    """

    emission: Float[np.ndarray, "*A S O"]
    start: Float[np.ndarray, " S"]
    names: Names = Names()
    visible: int = 1
    """How many values the fully observed variables have. They lead a state's and an observation's
    index, so with none, the first observation is always 0."""

    signed: ClassVar[bool] = False
    """Whether "chances" may be negative. Then only what is linear in the belief has a meaning."""

    @property
    @abc.abstractmethod
    def actions(self) -> int: ...

    @abc.abstractmethod
    def push(
        self, step: int, action: int, beliefs: Float[np.ndarray, "N S"]
    ) -> Float[np.ndarray, "N S"]:
        """The law of the next state, from each law of this one."""

    @abc.abstractmethod
    def pull(
        self, step: int, action: int, values: Float[np.ndarray, "N K"], at: States = EVERY_STATE
    ) -> Float[np.ndarray, "N S"]:
        """Each state's expectation of `values`, which are those of the next states `at`.

        Any other next state is worth zero.
        """

    @abc.abstractmethod
    def reward_at(self, step: int) -> Float[np.ndarray, "S A"]: ...

    @abc.abstractmethod
    def dense(self) -> "DenseDynamics":
        """The whole tables, for work that is dense by nature. It may be refused for its size."""

    def push_each(
        self, step: int, beliefs: Float[np.ndarray, "#A N S"]
    ) -> Float[np.ndarray, "A N S"]:
        """`push` for every action, each with its own batch or all with the same."""
        batches = enumerate(np.broadcast_to(beliefs, (self.actions, *beliefs.shape[1:])))
        return np.stack([self.push(step, action, batch) for action, batch in batches])

    def pull_each(
        self, step: int, values: Float[np.ndarray, "#A N S"]
    ) -> Float[np.ndarray, "A N S"]:
        """`pull` for every action, each with its own batch or all with the same."""
        batches = enumerate(np.broadcast_to(values, (self.actions, *values.shape[1:])))
        return np.stack([self.pull(step, action, batch) for action, batch in batches])

    def dynamics(self) -> "Dynamics":
        return self

    @property
    def states(self) -> int:
        return self.emission.shape[-2]

    @property
    def observations(self) -> int:
        return self.emission.shape[-1]

    @property
    def covered_steps(self) -> int | None:
        """How many steps have transitions or rewards of their own; None if all share them."""
        return None

    @property
    def time_varying(self) -> bool:
        return self.covered_steps is not None

    @property
    def transition_entries(self) -> int:
        """How many numbers the transitions take, for estimates of work."""
        return self.states * self.actions * self.states

    @property
    def emits_by_action(self) -> bool:
        return self.emission.ndim == 3

    def first_observations(self) -> Int[np.ndarray, " S"]:
        """In each state of a model that `emits_by_action`."""
        seen = np.arange(self.states) // (self.states // self.visible)
        return seen * (self.observations // self.visible)

    def first_emission(self) -> Float[np.ndarray, "S O"]:
        if self.emission.ndim == 2:
            return self.emission
        return (self.first_observations()[:, None] == np.arange(self.observations)).astype(float)

    def reward_bounds(self) -> tuple[Any, Any] | None:
        if self.signed:
            return None
        reward = self.dense().reward if self.time_varying else self.reward_at(0)
        return reward.min(axis=(-2, -1)), reward.max(axis=(-2, -1))

    def later_emission(self) -> Float[np.ndarray, "A S O"]:
        return np.broadcast_to(self.emission, (self.actions, self.states, self.observations))

    def label(self, field: str, index: int) -> str:
        """The name of one of the "states", "actions" or "observations", or else as in `s0`."""
        names = getattr(self.names, field)
        return names[index] if names else f"{field[0]}{index}"


@dataclasses.dataclass(frozen=True, eq=False)
class DenseDynamics(Dynamics):
    """Whole tables. `transition` and `reward` may have a step axis, whose last entry repeats."""

    transition: Float[np.ndarray, "*H S A S"]
    emission: Float[np.ndarray, "*A S O"]
    reward: Float[np.ndarray, "*H S A"]
    start: Float[np.ndarray, " S"]
    discount: float = 1.0
    horizon: int | None = static(default=None)

    @property
    def actions(self) -> int:
        return self.transition.shape[-2]

    @property
    def covered_steps(self) -> int | None:
        if self.transition.ndim == 4:
            return len(self.transition)
        return len(self.reward) if self.reward.ndim == 3 else None

    @property
    def transition_entries(self) -> int:
        return self.transition.size

    def transition_at(self, step: int) -> Float[np.ndarray, "S A S"]:
        table = self.transition
        return table[min(step, len(table) - 1)] if table.ndim == 4 else table

    def reward_at(self, step: int) -> Float[np.ndarray, "S A"]:
        table = self.reward
        return table[min(step, len(table) - 1)] if table.ndim == 3 else table

    def push(
        self, step: int, action: int, beliefs: Float[np.ndarray, "N S"]
    ) -> Float[np.ndarray, "N S"]:
        return beliefs @ self.transition_at(step)[:, action]

    def pull(
        self, step: int, action: int, values: Float[np.ndarray, "N K"], at: States = EVERY_STATE
    ) -> Float[np.ndarray, "N S"]:
        return values @ self.transition_at(step)[:, action][:, at].T

    def push_each(
        self, step: int, beliefs: Float[np.ndarray, "#A N S"]
    ) -> Float[np.ndarray, "A N S"]:
        return beliefs @ self.transition_at(step).transpose(1, 0, 2)

    def pull_each(
        self, step: int, values: Float[np.ndarray, "#A N S"]
    ) -> Float[np.ndarray, "A N S"]:
        return values @ self.transition_at(step).transpose(1, 2, 0)

    def dense(self) -> "DenseDynamics":
        return self

    def dynamics(self) -> "DenseDynamics":
        tables = self.transition, self.emission, self.reward, self.start
        if all(isinstance(table, np.ndarray) and table.dtype == np.float64 for table in tables):
            return self
        return in_float64(self)


def dynamics_of(model: Env) -> Dynamics:
    if not isinstance(model, DiscreteModel):
        raise InputError(f"This needs a tabular model, and {type(model).__name__} is not one.")
    if np.ndim(model.start) != 1:
        raise InputError("Exact answers take one model at a time, not a stack of models.")
    return model.dynamics()


def in_float64(model: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64)[()], model)

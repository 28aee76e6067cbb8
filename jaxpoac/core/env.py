"""What a learner may ask of an environment: reset it, and step it."""

import abc
import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped

from jaxpoac.core.errors import InputError
from jaxpoac.core.spaces import Sizes, Space, as_space

State = Any
Info = dict[str, Float[Array, "*batch"]]
"""Numbers that a step reports for the record, by name."""
MAX_HORIZON = 100_000
_NEGLIGIBLE = 1e-6


class Outcome(NamedTuple):
    """What an action brings. If the episode ends with it, `observation` is the last one."""

    observation: Any
    reward: Float[Array, "*batch"]
    terminated: Bool[Array, "*batch"]
    """The task itself is over."""
    truncated: Bool[Array, "*batch"]
    """A time limit of the environment's own cut it short."""


class Env(abc.ABC):
    """An episodic environment, as a pytree of parameters with pure methods.

    An episode lasts at most `horizon` steps and nothing resets by itself. Parameters are leaves,
    so one compiled program or one `vmap` covers all variants of the same shape.
    """

    # Subclasses declare these as fields or properties.
    horizon: Any
    discount: Any

    runs_in_jax: ClassVar[bool] = True
    can_end: ClassVar[bool] = False
    """Whether an episode may end before the horizon. If so, `play_batch` says when."""
    linear: ClassVar[bool] = False
    """Whether the dynamics are known to be linear."""
    info_names: tuple[str, ...] = ()
    """Those of the numbers that `play_with_info` gives."""

    @property
    def raised_limit(self) -> bool:
        """Whether episodes may run past a time limit that another library registered."""
        return False

    @property
    def value_note(self) -> str | None:
        """A sentence to show beside a value, if that is not what a reader would take it for."""
        return None

    @property
    @abc.abstractmethod
    def actions(self) -> Sizes: ...

    @property
    @abc.abstractmethod
    def observations(self) -> Sizes: ...

    def reward_bounds(self) -> tuple[Any, Any] | None:
        """The least and greatest reward, or arrays of them by step, if those are known."""
        return None

    @property
    def action_space(self) -> Space:
        return as_space(self.actions)

    @property
    def observation_space(self) -> Space:
        return as_space(self.observations)

    @abc.abstractmethod
    def reset(self, key: PRNGKeyArray) -> tuple[State, Shaped[Array, "..."]]:
        """The first state and observation of one episode."""

    @abc.abstractmethod
    def step(self, key: PRNGKeyArray, state: State, action: Shaped[Array, "..."]) -> tuple:
        """The next state, the next observation and the undiscounted reward."""

    def reset_batch(self, key: PRNGKeyArray, episodes: int) -> tuple[State, Shaped[Array, "N ..."]]:
        return jax.vmap(self.reset)(jax.random.split(key, episodes))

    def step_batch(
        self, key: PRNGKeyArray, states: State, actions: Shaped[Array, "N ..."]
    ) -> tuple[State, Shaped[Array, "N ..."], Float[Array, " N"]]:
        return jax.vmap(self.step)(jax.random.split(key, _count(actions)), states, actions)

    def play_batch(
        self, key: PRNGKeyArray, states: State, actions: Shaped[Array, "N ..."]
    ) -> tuple[State, Outcome]:
        """A step of each episode, as rollouts take it. What follows an end is never used."""
        states, observation, reward = self.step_batch(key, states, actions)
        never = jnp.zeros(len(reward), bool)
        return states, Outcome(observation, reward, never, never)

    def play_with_info(
        self, key: PRNGKeyArray, state: State, action: Shaped[Array, "..."]
    ) -> tuple[State, Outcome, Info]:
        """One step of one episode. Only an environment with `info_names` needs this."""
        raise NotImplementedError

    def play_batch_with_info(
        self, key: PRNGKeyArray, states: State, actions: Shaped[Array, "N ..."]
    ) -> tuple[State, Outcome, Info]:
        if not self.info_names:
            return *self.play_batch(key, states, actions), {}
        keys = jax.random.split(key, _count(actions))
        return jax.vmap(self.play_with_info)(keys, states, actions)

    def simulator(self) -> "Env":
        """The same environment in the form that steps fastest; learners keep only this."""
        return self


class SimulatedEnv(Env):
    """A model that is kept in one form, and stepped in that of its own `simulator`."""

    def reset(self, key: PRNGKeyArray) -> tuple[State, Shaped[Array, "..."]]:
        return self.simulator().reset(key)

    def step(self, key: PRNGKeyArray, state: State, action: Shaped[Array, "..."]) -> tuple:
        return self.simulator().step(key, state, action)


class EndingEnv(Env):
    """An environment whose episodes may end before the horizon."""

    can_end = True

    def play(self, key: PRNGKeyArray, state: State, action: Any) -> tuple[State, Outcome]:
        """One step of one episode. Define either this or `play_with_info`."""
        return self.play_with_info(key, state, action)[:2]

    def play_batch(
        self, key: PRNGKeyArray, states: State, actions: Shaped[Array, "N ..."]
    ) -> tuple[State, Outcome]:
        return jax.vmap(self.play)(jax.random.split(key, _count(actions)), states, actions)

    def step(self, key: PRNGKeyArray, state: State, action: Shaped[Array, "..."]) -> tuple:
        """As in `Env`, and then whether the episode has ended."""
        state, (observation, reward, terminated, truncated) = self.play(key, state, action)
        return state, observation, reward, terminated | truncated


def _count(batch: Any) -> int:
    return len(jax.tree.leaves(batch)[0])


def discount_of(env: Env) -> Float[Array, ""]:
    return jnp.asarray(env.discount, jnp.float32)


def known_discount(env: Env) -> float:
    """For choosing sizes, which a traced discount cannot shorten."""
    return 1.0 if isinstance(env.discount, jax.core.Tracer) else float(env.discount)


def check_env(env: object) -> None:
    if not isinstance(env, Env):
        raise InputError(f"env must come from jaxpoac.load or jaxpoac.make_env, not be {env!r}.")


def horizon_of(env: Env) -> int:
    if env.horizon is None:
        raise InputError("This model has no horizon. Pass `horizon`.")
    return int(env.horizon)


def is_endless(env: Env) -> bool:
    """Whether a value is an infinite discounted sum. Refuses one that has no limit."""
    if env.horizon is None and not env.discount < 1:
        raise InputError("This model has no horizon, and its discount is 1. Pass `horizon`.")
    return env.horizon is None


def fading_steps(discount: float) -> float:
    """After how many steps the discount has made rewards negligible."""
    if discount >= 1:
        return math.inf
    return math.ceil(math.log(_NEGLIGIBLE) / math.log(max(discount, 1e-9)))


def simulator_with_horizon(env: Env) -> Env:
    """`env.simulator()`. If it is endless, its episodes stop once rewards are negligible."""
    simulator: Any = env.simulator()
    if not is_endless(env):
        return simulator
    return dataclasses.replace(simulator, horizon=faded_horizon(env.discount))


def faded_horizon(discount: Any, lack: str = "This environment has no time limit") -> int:
    """The horizon that stands in for none. Without a discount, the refusal names the `lack`."""
    if isinstance(discount, jax.core.Tracer) or discount == 1:
        raise InputError(f"{lack}. Pass `horizon`.")
    if (steps := fading_steps(float(discount))) > MAX_HORIZON:
        raise InputError(
            f"With no horizon and a discount of {float(discount):.10g}, an episode would take "
            f"{steps:,} steps; the limit is {MAX_HORIZON:,}. Pass `horizon`."
        )
    return int(steps)

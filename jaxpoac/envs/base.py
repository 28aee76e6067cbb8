"""What a learner may ask of an environment: reset it, and step it."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from jaxpoac.errors import InputError

State = Any
Space = int | tuple[int, ...]
"""A count of discrete values, or the shape of a real vector."""


class Env(abc.ABC):
    """An episodic environment, as a pytree of parameters with pure methods.

    Every episode lasts `horizon` steps and nothing resets by itself. Parameters are leaves, so
    one compiled program or one `vmap` covers all variants of the same shape.
    """

    # Subclasses declare these as fields or properties.
    horizon: Any
    discount: Any

    @property
    @abc.abstractmethod
    def actions(self) -> Space: ...

    @property
    @abc.abstractmethod
    def observations(self) -> Space: ...

    @abc.abstractmethod
    def reset(self, key: PRNGKeyArray) -> tuple[State, Shaped[Array, "..."]]:
        """The first state and observation of one episode."""

    @abc.abstractmethod
    def step(
        self, key: PRNGKeyArray, state: State, action: Shaped[Array, "..."]
    ) -> tuple[State, Shaped[Array, "..."], Float[Array, ""]]:
        """The next state, the next observation and the undiscounted reward."""

    def reset_batch(self, key: PRNGKeyArray, episodes: int) -> tuple[State, Shaped[Array, "N ..."]]:
        return jax.vmap(self.reset)(jax.random.split(key, episodes))

    def step_batch(
        self, key: PRNGKeyArray, states: State, actions: Shaped[Array, "N ..."]
    ) -> tuple[State, Shaped[Array, "N ..."], Float[Array, " N"]]:
        return jax.vmap(self.step)(jax.random.split(key, len(actions)), states, actions)

    def simulator(self) -> "Env":
        """The same environment in the form that steps fastest; learners keep only this."""
        return self


def horizon_of(env: Env) -> int:
    if env.horizon is None:
        raise InputError("This model has no horizon. Pass --horizon (horizon= in Python).")
    return int(env.horizon)


def as_member(value: ArrayLike, space: Space) -> Shaped[Array, "..."]:
    """`value` in the dtype that learners use for `space`."""
    return jnp.asarray(value, jnp.int32 if isinstance(space, int) else jnp.float32)


def blank(space: Space) -> Shaped[Array, "..."]:
    """The zero of `space`."""
    return as_member(jnp.zeros(() if isinstance(space, int) else space), space)


def is_real(dtype: Any, whole: bool = False) -> bool:
    """Whether `dtype` holds real numbers or, if `whole`, integers. Booleans count as both."""
    kinds = (jnp.bool_, jnp.integer) if whole else (jnp.bool_, jnp.integer, jnp.floating)
    return any(jnp.issubdtype(dtype, kind) for kind in kinds)

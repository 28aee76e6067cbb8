"""Environments made from a user's own `reset` and `step`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from jaxpoac.core.checks import checked_discount
from jaxpoac.core.env import MAX_HORIZON, Env, State
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Sizes, Space
from jaxpoac.envs.signatures import check_signatures, interchangeable


@pytree_dataclass
class DeclaredEnv(Env):
    """An environment whose sizes are stated, not read from tables."""

    discount: Float[ArrayLike, ""]
    horizon: int = static()
    declared_actions: Space = static()
    declared_observations: Space = static()

    @property
    def action_space(self) -> Space:
        return self.declared_actions

    @property
    def observation_space(self) -> Space:
        return self.declared_observations

    @property
    def actions(self) -> Sizes:
        return self.declared_actions.sizes

    @property
    def observations(self) -> Sizes:
        return self.declared_observations.sizes


@pytree_dataclass
class FunctionEnv(DeclaredEnv):
    reset_fn: jax.tree_util.Partial
    step_fn: jax.tree_util.Partial

    def reset(self, key: PRNGKeyArray) -> tuple[State, Shaped[Array, "..."]]:
        state, observation = self.reset_fn(key)
        return state, self.observation_space.cast(observation)

    def step(
        self, key: PRNGKeyArray, state: State, action: Shaped[Array, "..."]
    ) -> tuple[State, Shaped[Array, "..."], Float[Array, ""]]:
        later, observation, reward = self.step_fn(key, state, action)
        later = jax.tree.map(_in_dtype_of, state, later)
        return later, self.observation_space.cast(observation), jnp.asarray(reward, jnp.float32)

    def simulator(self) -> "FunctionEnv":
        check_signatures(self.reset_fn, self.step_fn, self.actions, self.observations)
        return self


def _in_dtype_of(before: Any, after: Any) -> Any:
    """`scan` needs one dtype throughout, which Python numbers and x64 would otherwise upset."""
    old, new = jax.typeof(before), jax.typeof(after)
    differs = old.dtype != new.dtype and not old.weak_type
    return jnp.asarray(after, old.dtype) if differs and interchangeable(old, new) else after


def make_env(
    reset: Callable[..., Any],
    step: Callable[..., Any],
    *,
    horizon: int,
    actions: Space | Sizes,
    observations: Space | Sizes,
    discount: Float[ArrayLike, ""] = 1.0,
) -> Env:
    """Wrap `reset(key) -> (state, obs)` and `step(key, state, action) -> (state, obs, reward)`.

    Both are pure JAX functions of one episode. Bind parameters with `jax.tree_util.Partial`
    and they stay inputs of the compiled program: new values compile nothing.
    """
    declaration = checked_declaration(discount, horizon, actions, observations)
    return FunctionEnv(*declaration, _as_pytree("reset", reset), _as_pytree("step", step))


def checked_declaration(
    discount: Float[ArrayLike, ""],
    horizon: int,
    actions: Space | Sizes,
    observations: Space | Sizes,
) -> tuple[Float[ArrayLike, ""], int, Space, Space]:
    """The fields of a `DeclaredEnv`."""
    return (
        checked_discount(discount),
        check_count("horizon", horizon, maximum=MAX_HORIZON),
        convert_space(actions, "actions"),
        convert_space(observations, "observations"),
    )


def _as_pytree(field: str, function: Callable[..., Any]) -> jax.tree_util.Partial:
    if not callable(function):
        raise InputError(f"{field} must be a function, not {function!r}.")
    partial = jax.tree_util.Partial
    return function if isinstance(function, partial) else partial(function)

"""Environments made from a user's own `reset` and `step`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from jaxpoac.envs.base import Env, Space, State
from jaxpoac.envs.tabular import MAX_HORIZON
from jaxpoac.errors import InputError, check_count
from jaxpoac.pytrees import pytree_dataclass, static


@pytree_dataclass
class FunctionEnv(Env):
    reset_fn: jax.tree_util.Partial
    step_fn: jax.tree_util.Partial
    discount: Float[ArrayLike, ""]
    horizon: int = static()
    action_space: Space = static()
    observation_space: Space = static()

    @property
    def actions(self) -> Space:
        return self.action_space

    @property
    def observations(self) -> Space:
        return self.observation_space

    def reset(self, key: PRNGKeyArray) -> tuple[State, Shaped[Array, "..."]]:
        state, observation = self.reset_fn(key)
        return state, self._typed(observation)

    def step(
        self, key: PRNGKeyArray, state: State, action: Shaped[Array, "..."]
    ) -> tuple[State, Shaped[Array, "..."], Float[Array, ""]]:
        state, observation, reward = self.step_fn(key, state, action)
        return state, self._typed(observation), jnp.asarray(reward, jnp.float32)

    def _typed(self, observation: ArrayLike) -> Array:
        discrete = isinstance(self.observations, int)
        return jnp.asarray(observation, jnp.int32 if discrete else jnp.float32)


def make_env(
    reset: Callable[..., Any],
    step: Callable[..., Any],
    *,
    horizon: int,
    actions: Space,
    observations: Space,
    discount: float = 1.0,
) -> Env:
    """Wrap `reset(key) -> (state, obs)` and `step(key, state, action) -> (state, obs, reward)`.

    Both are pure JAX functions of one episode. Bind parameters with `jax.tree_util.Partial`
    and they stay inputs of the compiled program: new values compile nothing.
    """
    if not isinstance(discount, jax.core.Tracer) and not 0 <= discount <= 1:
        raise InputError(f"discount must be a number from 0 to 1, not {discount}.")
    return FunctionEnv(
        _as_pytree(reset),
        _as_pytree(step),
        discount,
        check_count("horizon", horizon, maximum=MAX_HORIZON),
        _checked_space("actions", actions),
        _checked_space("observations", observations),
    )


def _as_pytree(function: Callable[..., Any]) -> jax.tree_util.Partial:
    partial = jax.tree_util.Partial
    return function if isinstance(function, partial) else partial(function)


def _checked_space(field: str, space: Space) -> Space:
    if isinstance(space, tuple | list):
        return tuple(check_count(f"Each size in {field}", size) for size in space)
    return check_count(field, space)

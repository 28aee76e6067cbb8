"""Environments from here, for agents that are written against gymnax."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxpoac.core.env import Env, State, horizon_of
from jaxpoac.core.extras import require
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Sizes


class TimedState(NamedTuple):
    inner: State
    time: Int[Array, ""]


@pytree_dataclass
class Params:
    env: Env
    max_steps_in_episode: int = static()


def to_gymnax(env: Env, *, one_hot: bool = True) -> tuple[Any, Params]:
    """`(env, params)`, as from `gymnax.make`. An episode terminates at the horizon.

    Counted observations come one-hot unless `one_hot` is false. Rewards are undiscounted.
    """
    base = require("gymnax.environments.environment", "gymnax").Environment
    spaces = require("gymnax.environments.spaces", "gymnax")
    defaults = Params(env.simulator(), horizon_of(env))
    encoded = one_hot and isinstance(env.observations, int)

    def space(size: Sizes) -> Any:
        if isinstance(size, int):
            return spaces.Discrete(size)
        return spaces.Box(-jnp.inf, jnp.inf, size, jnp.float32)

    def shown(observation: Array) -> Array:
        if encoded:
            return jax.nn.one_hot(observation, env.observations, dtype=jnp.float32)  # type: ignore[arg-type]
        return observation

    # The base class comes from an optional package, so this one cannot stand at the top level.
    class Exported(base):  # type: ignore[misc, valid-type]
        default_params = defaults
        name = "jaxpoac"
        num_actions = env.actions if isinstance(env.actions, int) else env.actions[0]

        def reset_env(self, key: PRNGKeyArray, params: Params) -> tuple[Array, TimedState]:
            state, observation = params.env.reset(key)
            return shown(observation), TimedState(state, jnp.int32(0))

        def step_env(
            self, key: PRNGKeyArray, state: TimedState, action: Array, params: Params
        ) -> tuple[Array, TimedState, Array, Array, dict[str, Any]]:
            action = env.action_space.cast(action)
            inner, observation, reward = params.env.step(key, state.inner, action)
            state = TimedState(inner, state.time + 1)
            return shown(observation), state, reward, self.is_terminated(state, params), {}

        def is_terminated(self, state: TimedState, params: Params) -> Array:
            return state.time >= params.max_steps_in_episode

        is_terminal = is_terminated

        def action_space(self, params: Params | None = None) -> Any:
            return space(env.actions)

        def observation_space(self, params: Params | None = None) -> Any:
            if encoded:
                return spaces.Box(0, 1, (env.observations,), jnp.float32)
            return space(env.observations)

    return Exported(), defaults

"""Environments from here, for agents that are written against gymnax."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxpoac.core.env import EndingEnv, Env, Outcome, State, horizon_of
from jaxpoac.core.extras import require
from jaxpoac.core.masks import unmasked
from jaxpoac.core.products import MASK_FIELD, MultiDiscrete, Product
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Box


class TimedState(NamedTuple):
    inner: State
    time: Int[Array, ""]
    ended: Bool[Array, ""]
    """Whether the task itself is over."""
    cut: Bool[Array, ""]
    """Whether a time limit of the environment's own has passed."""


@pytree_dataclass
class Params:
    env: Env
    max_steps_in_episode: int = static()

    def replace(self, **changes: Any) -> "Params":
        return dataclasses.replace(self, **changes)


def to_gymnax(env: Env, *, one_hot: bool = True) -> tuple[Any, Params]:
    """`(env, params)`, as from `gymnax.make`. Rewards are undiscounted.

    The horizon terminates an episode or, if episodes can end sooner, truncates it. Discrete
    observations come one-hot, or by number if `one_hot` is false; other products come flat.
    Discrete actions go by number, and mixed ones keep their tuple or dict. With a mask, an
    observation is a dict of `observation` and `action_mask`.

    Args:
        env: The environment.
        one_hot: Whether discrete observations come one-hot.

    Examples:
        >>> lock, params = jaxpoac.to_gymnax(jaxpoac.load("lock"))
        >>> observation, state = lock.reset(jax.random.key(0), params)
        >>> observation.shape
        (2,)
    """
    base = require("gymnax.environments.environment", "gymnax").Environment
    spaces = require("gymnax.environments.spaces", "gymnax")
    defaults = Params(env.simulator(), horizon_of(env))
    actions, seen = env.action_space, unmasked(env.observation_space)
    numbered = seen.count is not None and not one_hot
    # 0.0.9 has one flag for both kinds of ending.
    truncates = env.can_end and hasattr(base, "is_truncated")

    def shown(observation: Any) -> Any:
        read = seen.cast if isinstance(seen, Box) else seen.index if numbered else seen.encode
        if (legal := env.observation_space.legal(observation)) is None:
            return read(observation)
        return {"observation": read(observation), MASK_FIELD: legal}

    # The base class comes from an optional package, so this one cannot stand at the top level.
    class Exported(base):  # type: ignore[misc, valid-type]
        default_params = defaults
        name = "jaxpoac"
        num_actions = actions.count or actions.width

        def reset_env(self, key: PRNGKeyArray, params: Params) -> tuple[Any, TimedState]:
            state, observation = params.env.reset(key)
            never = jnp.bool_(False)
            return shown(observation), TimedState(state, jnp.int32(0), never, never)

        def step_env(
            self, key: PRNGKeyArray, state: TimedState, action: Array, params: Params
        ) -> tuple[Any, TimedState, Array, Array, dict[str, Any]]:
            taken = actions.cast(action) if actions.count is None else actions.member(action)
            inner, (observation, reward, *flags) = _play(params.env, key, state.inner, taken)
            state = TimedState(inner, state.time + 1, *flags)
            return shown(observation), state, reward, self.is_terminated(state, params), {}

        def is_truncated(self, state: TimedState, params: Params) -> Array:
            return state.cut | (state.time >= params.max_steps_in_episode)

        def is_terminated(self, state: TimedState, params: Params) -> Array:
            return state.ended if truncates else state.ended | self.is_truncated(state, params)

        is_terminal = is_terminated

        def action_space(self, params: Params | None = None) -> Any:
            return spaces.Discrete(actions.count) if actions.count else _exported(spaces, actions)

        def observation_space(self, params: Params | None = None) -> Any:
            if numbered:
                space = spaces.Discrete(seen.count)
            elif isinstance(seen, Box):
                space = spaces.Box(-jnp.inf, jnp.inf, seen.shape, jnp.float32)
            else:
                bounds = (0, 1) if seen.count else (-jnp.inf, jnp.inf)
                space = spaces.Box(*bounds, (seen.width,), jnp.float32)
            if not env.observation_space.masked:
                return space
            mask = spaces.Box(0, 1, (actions.count,), jnp.bool_)
            return spaces.Dict({"observation": space, MASK_FIELD: mask})

    return Exported(), defaults


def _play(env: Env, key: PRNGKeyArray, state: State, action: Any) -> tuple[State, Outcome]:
    if isinstance(env, EndingEnv):
        return env.play(key, state, action)
    later, observation, reward = env.step(key, state, action)
    return later, Outcome(observation, reward, jnp.bool_(False), jnp.bool_(False))


def _exported(spaces: Any, space: Any) -> Any:
    """gymnax's space with the same members. It has no `MultiDiscrete`."""
    if isinstance(space, Product):
        parts = space.build(_exported(spaces, part) for part in space.parts)
        return spaces.Dict(parts) if isinstance(parts, dict) else spaces.Tuple(parts)
    if isinstance(space, MultiDiscrete):
        low, counts = (np.reshape(row, space.shape) for row in (space.starts, space.counts))
        return spaces.Box(low, low + counts - 1, space.shape, jnp.int32)
    if isinstance(space, Box):
        return spaces.Box(*map(_bound, space.bounds), space.shape, jnp.float32)
    return spaces.Discrete(space.count)


def _bound(values: Any) -> Any:
    """One number, where it serves every entry."""
    return float(values.max()) if values.min() == values.max() else values

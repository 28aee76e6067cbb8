"""Craftax and Craftax-Classic. An option is one of their params."""

from typing import Any

from jaxpoac.core.env import Outcome
from jaxpoac.core.extras import require
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.envs.suites.base import Game, Suite

_NAMES = [
    f"Craftax{game}-{view}-v1" for game in ("", "-Classic") for view in ("Symbolic", "Pixels")
]


def _make(name: str, **options: Any) -> Game:
    env = require("craftax.craftax_env", "craftax").make_craftax_env_from_name(name, False)
    params = env.default_params.replace(**options)
    timeless = params.replace(max_timesteps=MAX_COUNT)

    def reset(key: Any) -> tuple[Any, Any]:
        observation, state = env.reset_env(key, params)
        return state, observation

    def step(key: Any, state: Any, action: Any) -> tuple[Any, Outcome, Any]:
        observation, state, reward, done, info = env.step_env(key, state, action, params)
        over = env.is_terminal(state, timeless)
        return state, Outcome(observation, reward, over, done & ~over), info

    return Game(reset, step, convert_space(env.action_space(params)), limit=params.max_timesteps)


# Craftax reports achievements only at what it knows to be the last step.
SUITE = Suite(lambda: _NAMES, _make, "max_timesteps", limit_follows_horizon=True)

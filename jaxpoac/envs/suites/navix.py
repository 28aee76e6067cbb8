"""navix: MiniGrid's tasks. `observation_fn`, `reward_fn` and `termination_fn` go by name."""

import inspect
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxpoac.core.env import Outcome
from jaxpoac.core.extras import require
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Space
from jaxpoac.envs.suites.base import Game, Suite, named

_HOMES = {
    "observation_fn": "observations",
    "reward_fn": "rewards",
    "termination_fn": "terminations",
}
_TAGS, _COLOURS, _STATES = 11, 6, 4
_WALL, _OFF_THE_GRID = -1, 100
_LOCKED, _WRAPPED_LOCKED = 2, 254
"""In navix 0.7.4, the state of KeyCorridor's locked door comes out as -2, in a byte."""


def _make(name: str, **options: Any) -> Game:
    navix = require("navix", "navix")
    for option in _HOMES.keys() & options.keys():
        home = getattr(navix, _HOMES[option])
        functions = dict(inspect.getmembers(home, inspect.isfunction))
        own = [key for key in functions if functions[key].__module__ == home.__name__]
        options[option] = functions[named(option, options[option], own)]
    env = navix.make(name, **options)

    kind = env.observation_fn.__name__

    def shown(now: Any) -> Any:
        seen = now.observation
        if "symbolic" in kind:
            return jnp.where(seen == _WRAPPED_LOCKED, _LOCKED, seen)
        return jnp.where(seen == _OFF_THE_GRID, _WALL, seen) if "categorical" in kind else seen

    def reset(key: Any) -> tuple[Any, Any]:
        now = env.reset(key)
        return now, shown(now)

    def step(key: Any, now: Any, action: Any) -> tuple[Any, Outcome, Any]:
        # With a constant here, navix does not compute a reset for every step of a batch.
        now = env.step(now.replace(step_type=0), action)
        flags = now.is_termination(), now.is_truncation()
        return now, Outcome(shown(now), now.reward, *flags), now.info

    spaces = convert_space(env.action_space), _observations(kind, env.observation_space)
    return Game(reset, step, *spaces, env.max_steps)


def _observations(kind: str, declared: Any) -> Space:
    """navix declares its grids of codes with too few values, or as images."""
    shape, size = tuple(declared.shape), math.prod(declared.shape)
    if kind.startswith("symbolic"):
        counts = np.resize([_TAGS, _COLOURS, _STATES], size).tolist()
        return MultiDiscrete(tuple(counts), (0,) * size, shape)
    if kind.startswith("categorical"):
        return MultiDiscrete((_TAGS + 1,) * size, (_WALL,) * size, shape)
    return convert_space(declared, "observations")


SUITE = Suite(lambda: require("navix", "navix").registry(), _make, "max_steps")

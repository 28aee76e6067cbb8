"""Gymnasium environments: their sizes for the learner, and copies to step side by side."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Shaped

from jaxpoac.core.env import Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Sizes
from jaxpoac.envs.functions import checked_declaration
from jaxpoac.envs.outside import EndingOutsideEnv


@pytree_dataclass
class GymnasiumEnv(EndingOutsideEnv):
    source: Any = static()
    """An ID, an environment to copy, or a function that makes one."""


def from_gymnasium(
    source: str | Callable[[], Any] | Any, *, horizon: int | None = None, discount: float = 1.0
) -> GymnasiumEnv:
    """An ID, an environment to copy, or a function that makes one, for `run_gymnasium`.

    `horizon` defaults to the environment's time limit.
    """
    with _make(source) as env:
        if horizon is None and (horizon := getattr(env.spec, "max_episode_steps", None)) is None:
            raise InputError("This Gymnasium environment has no time limit. Pass horizon=.")
        actions = _size("actions", env.action_space)
        observations = _size("observations", env.observation_space)
    return GymnasiumEnv(*checked_declaration(discount, horizon, actions, observations), source)


def _make(source: Any) -> Any:
    gymnasium = require("gymnasium", "gymnasium")
    if isinstance(source, str):
        try:
            return gymnasium.make(source.strip())
        except gymnasium.error.Error as error:
            raise InputError(f"Gymnasium could not make {source!r}: {error}") from None
    env = source() if callable(source) else copy.deepcopy(source)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"source must give one Gymnasium environment, not {env!r}.")
    return env


def _size(field: str, space: Any) -> Sizes:
    spaces = require("gymnasium.spaces", "gymnasium")
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.Box):
        return tuple(space.shape)
    hint = " gymnasium.wrappers.FlattenObservation makes a Box." * (field == "observations")
    raise InputError(f"The {field} must be Discrete or Box, not {space}.{hint}")


class Copies:
    """Copies of an environment, one per seed, that count values from 0."""

    def __init__(self, env: GymnasiumEnv, seeds: Sequence[int]) -> None:
        self.envs = [_make(env.source) for _ in seeds]
        if len({id(one.unwrapped) for one in self.envs}) < len(seeds):
            raise InputError("source gave the same environment twice; each call must make one.")
        for one, seed in zip(self.envs, seeds, strict=True):
            one.reset(seed=seed)

    def reset(self, count: int) -> Shaped[np.ndarray, "N ..."]:
        """Begin an episode in the first `count` copies."""
        space = self.envs[0].observation_space
        self._latest = np.empty((count, *space.shape), space.dtype)
        for index in range(count):
            self._latest[index], _ = self.envs[index].reset()
        return self._observations()

    def step(self, actions: Shaped[np.ndarray, "N ..."], wanted: Bool[np.ndarray, " N"]) -> Outcome:
        """Step the `wanted` copies. The others repeat their observation and pay zero."""
        space = self.envs[0].action_space
        if hasattr(space, "start"):
            given = (actions + space.start).tolist()
        else:
            given = np.clip(actions, space.low, space.high).astype(space.dtype)
        rewards = np.zeros(len(actions), np.float32)
        terminated, truncated = np.zeros((2, len(actions)), bool)
        for index in np.flatnonzero(wanted).tolist():
            outputs = self.envs[index].step(given[index])
            self._latest[index], rewards[index], terminated[index], truncated[index], _ = outputs
        return Outcome._make((self._observations(), rewards, terminated, truncated))

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _observations(self) -> Shaped[np.ndarray, "N ..."]:
        space = self.envs[0].observation_space
        if hasattr(space, "start"):
            return (self._latest - space.start).astype(np.int32)
        return self._latest.astype(np.float32)

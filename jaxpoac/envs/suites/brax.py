"""Brax's control tasks. Their `info` holds each metric's sum over the episode."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxpoac.core.env import Outcome
from jaxpoac.core.extras import require
from jaxpoac.core.spaces import Box
from jaxpoac.envs.suites.base import Game, Suite

_EPISODE_LENGTH = 1000
"""The default of Brax's own wrapper. The tasks themselves keep no time."""


def _make(name: str, **options: Any) -> Game:
    env = require("brax.envs", "brax").get_environment(name, **options)

    def reset(key: Any) -> tuple[Any, Any]:
        now = env.reset(key)
        return (now, jax.tree.map(jnp.zeros_like, now.metrics)), now.obs

    def step(key: Any, held: Any, action: Any) -> tuple[Any, Outcome, Any]:
        now = env.step(held[0], action)
        sums = jax.tree.map(jnp.add, held[1], now.metrics)
        return (now, sums), Outcome(now.obs, now.reward, now.done, jnp.bool_(False)), sums

    return Game(reset, step, Box((env.action_size,), (-1.0,), (1.0,)), limit=_EPISODE_LENGTH)


# Brax has no public list of its tasks.
SUITE = Suite(lambda: require("brax.envs", "brax")._envs, _make)

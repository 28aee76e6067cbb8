"""The value that `learn` and `sweep` report, measured on episodes outside the budget."""

import math
from typing import Any

import jax
import numpy as np

from jaxpoac.core.env import Env, simulator_with_horizon
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.exact.simulation import (
    MOST_EPISODES,
    Sampled,
    affordable_steps,
    compile_measuring,
    measured_value,
)

_PRECISION = 0.01
"""The standard error that is wanted, as a share of the lead over uniform play."""
_CHUNK, _HOST_CHUNK = 1024, 64
_LEAST_STEPS, _MOST_STEPS, _MOST_HOST_STEPS = 2**19, 2**24, 2**20
_STREAM = 2**31 - 1
"""Folded into the run's seed, so that no run shares its episodes with another or with training."""


def check_episodes(episodes: int | None) -> None:
    if episodes is not None and check_count("`episodes`", episodes, 0, MOST_EPISODES) == 1:
        raise InputError("`episodes` must be 0 for none, or at least 2 for a standard error.")


def counted_value(env: Env, policy: Any, seed: int, episodes: int) -> Sampled:
    return measured_value(
        env, policy, _key(seed), lambda found: found.episodes >= episodes, episodes
    )


def precise_value(
    env: Env, policy: Any, seed: int, budget: int, uniform: float, return_range: float, least: int
) -> Sampled:
    """Play `least` episodes, and on until the error is small or the run's `budget` is spent again.

    The error allows for one more episode that is `return_range` away, as training may have met.
    """
    most, chunk = _sizes(env, policy, budget)

    def enough(found: Sampled) -> bool:
        error = math.hypot(found.standard_error, return_range / found.episodes)
        precise = error <= _PRECISION * abs(found.value - uniform)
        return found.episodes >= max(least, 2) and (precise or found.steps >= most)

    return measured_value(env, policy, _key(seed), enough, chunk)


def rehearse(env: Env, policy: Any, budget: int) -> None:
    """Compile what `precise_value` will need for a policy of this shape."""
    compile_measuring(env, policy, _sizes(env, policy, budget)[1])


def _sizes(env: Env, policy: Any, budget: int) -> tuple[float, int]:
    """The most steps, and the episodes that are played at a time."""
    if not env.runs_in_jax:
        return min(budget, _MOST_HOST_STEPS, affordable_steps(policy)), _HOST_CHUNK
    most = min(np.clip(budget, _LEAST_STEPS, _MOST_STEPS), affordable_steps(policy))
    return most, int(np.clip(most // simulator_with_horizon(env).horizon, _HOST_CHUNK, _CHUNK))


def _key(seed: int) -> Any:
    return jax.random.fold_in(jax.random.key(np.uint32(seed)), _STREAM)

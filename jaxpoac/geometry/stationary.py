"""The best stationary window policy that exact policy gradient finds."""

import jax
import numpy as np

from jaxpoac.core.env import Env
from jaxpoac.core.errors import check_count, check_seed
from jaxpoac.exact.ascent import MemoryOptimum
from jaxpoac.exact.discounted.evaluation import endless_value
from jaxpoac.exact.discounted.linear import discounted_form
from jaxpoac.geometry.augment import MAX_MEMORY, over_windows
from jaxpoac.geometry.maxima import check_states, landscape
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import StationaryPolicy

_WORK, _RUNS = 5e7, (4, 256)
"""Runs times the cube of the states, and the fewest and most runs."""


def best_stationary_policy(model: Env, memory: int, *, seed: int = 0) -> MemoryOptimum:
    """With no horizon. The policy may be stochastic, and is never certified.

    It runs exact policy gradient from up to 256 random policies, on at most 256 pairs of state and
    window. A window starts as if action 0 had been taken and observation 0 seen, and the policy
    cannot tell that from the real thing.

    Args:
        model: A model whose tables or matrices are known.
        memory: How many past observation-action pairs the policy sees.
        seed: The seed of the random draws.

    Examples:
        >>> best = geometry.best_stationary_policy(jaxpoac.load("tiger"), memory=0)
        >>> round(best.value, 1)
        -20.0
    """
    model, memory = discounted_form(model), check_count("`memory`", memory, 0, MAX_MEMORY)
    check_states(model.states)
    chain = over_windows(model.dense(), memory)
    runs = int(np.clip(_WORK / chain.states**3, *_RUNS))
    found = landscape(chain, jax.random.key(check_seed("seed", seed)), runs, steps=0)
    probs = found.paths[np.nanargmax(found.objectives), -1].clip(0)
    windows = Windows(model.observations, model.actions, memory)
    policy = StationaryPolicy(probs / probs.sum(axis=1, keepdims=True), windows)
    return MemoryOptimum(policy, endless_value(model, policy), False, "none")

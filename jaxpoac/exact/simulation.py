"""A seeded Monte Carlo value, for environments and policies that have no exact one."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.core.compiling import QuickProgram
from jaxpoac.core.env import Env, horizon_of, is_endless, simulator_with_horizon
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import take
from jaxpoac.core.trajectories import discounts
from jaxpoac.envs.gymnasium.copies import DEFAULT_COPIES, Copies
from jaxpoac.envs.gymnasium.env import GymnasiumEnv
from jaxpoac.exact.playing import components_of, largest_group, play_in_jax, play_on_host
from jaxpoac.policies.base import Mixture, Policy

# Episodes are stepped in chunks, so that memory does not grow with their number.
_CHUNK, _CHUNK_STEPS = 2048, 2**24
_EPISODES = 2**15
_STEPPED_STEPS, _ENDLESS_STEPS = 2**17, 9e6
_WORK = 1e11
"""Multiplications, for a policy that says how many a step takes."""


class SimulatedValue(NamedTuple):
    value: float
    standard_error: float


def simulated_value(
    env: Env, policy: Policy | Mixture | None, *, episodes: int | None = None, seed: int = 0
) -> SimulatedValue:
    """The mean return over at least `episodes` episodes. None stands for uniform actions.

    The default is 32,768 episodes or, for Gymnasium, from 64 to 1,024 by the horizon. With no
    horizon, a belief policy or very many actions, it falls as far as 256 to bound the work.

    Args:
        env: The environment.
        policy: It may be your own: a pytree with a `memory`, whose `first` and `advance` take one
            episode and may carry any pytree, and an `act` that takes a batch.
        episodes: The least number to play.
        seed: The seed of the random draws.

    Returns:
        The `value` and its `standard_error`.

    Examples:
        >>> found = exact.simulated_value(tiger, None, episodes=1024)
        >>> abs(found.value - exact.uniform_value(tiger)) < 4 * found.standard_error
        True
    """
    stepped = isinstance(env, GymnasiumEnv)
    steps = _ENDLESS_STEPS if is_endless(env) else math.inf
    env, steps = simulator_with_horizon(env), min(steps, _WORK / getattr(policy, "work", 1))
    if episodes is None and stepped:
        episodes = _affordable(env, _STEPPED_STEPS, 1024)
    elif episodes is None:
        episodes = int(np.clip(steps / env.horizon, 256, _EPISODES))
    episodes = check_count("episodes", episodes, 2, 10**8)
    key = jax.random.key(check_count("seed", seed, 0))
    components, count = components_of(env, policy)
    # Every component of a mixture plays the same number of episodes.
    each = max(-(-episodes // count), 2)
    chunk = min(
        each, _CHUNK, _CHUNK_STEPS // horizon_of(env), largest_group(env, components, False)
    )
    keys = jax.random.split(key, (-(-each // chunk), count))
    play: Any = _stepped_returns if stepped else _returns
    returns = np.asarray(play(chunk, env, components, keys), float)
    if not np.isfinite(returns).all():
        raise InputError("The environment gave a NaN or infinite reward.")
    variance = returns.var(axis=(0, 2), ddof=1).mean()
    return SimulatedValue(float(returns.mean()), float(np.sqrt(variance / returns.size)))


def measured_uniform_value(env: Env) -> float:
    """Nobody asked for this figure, so long episodes are fewer."""
    by_default = isinstance(env, GymnasiumEnv) or is_endless(env)
    episodes = None if by_default else _affordable(env, _CHUNK_STEPS, _EPISODES)
    return simulated_value(env, None, episodes=episodes).value


def _affordable(env: Env, steps: int, most: int) -> int:
    return min(max(steps // horizon_of(env), 64), most)


def _stepped_returns(
    episodes: int, env: GymnasiumEnv, components: Any, keys: PRNGKeyArray
) -> Float[np.ndarray, "chunks components episodes"]:
    weights = np.asarray(env.discount, float) ** np.arange(env.horizon)
    returns = np.zeros((*keys.shape, episodes))
    with Copies(env, min(episodes, DEFAULT_COPIES)) as copies:
        for chunk, component in np.ndindex(keys.shape):
            policy = take(components, component)
            for first in range(0, episodes, copies.count):
                key = jax.random.fold_in(keys[chunk, component], first)
                size = min(copies.count, episodes - first)
                rewards = play_on_host(copies, env.horizon, policy, key, size, False).rewards
                returns[chunk, component, first : first + size] = weights[: len(rewards)] @ rewards
    return returns


@QuickProgram
def _returns(
    episodes: int, env: Env, components: Any, keys: PRNGKeyArray
) -> Float[Array, "chunks components episodes"]:
    def play(inputs: tuple[Any, PRNGKeyArray]) -> Float[Array, " episodes"]:
        rewards = play_in_jax(env, *inputs, episodes, False).rewards
        return (discounts(env.discount, env.horizon)[:, None] * rewards).sum(axis=0)

    return jax.lax.map(lambda row: jax.lax.map(play, (components, row)), keys)

"""A seeded Monte Carlo value, for environments and policies that have no exact one."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.env import Env, horizon_of, is_endless, simulator_with_horizon
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import take
from jaxpoac.envs.gymnasium import GymnasiumEnv
from jaxpoac.envs.gymnasium_copies import DEFAULT_COPIES, Copies
from jaxpoac.envs.gymnasium_episodes import Player, play_episodes
from jaxpoac.memory.rollout import rollout
from jaxpoac.memory.translated import is_plain
from jaxpoac.policies.base import Mixture, Policy, WindowPolicy
from jaxpoac.policies.translated import TranslatedPolicy, in_spaces
from jaxpoac.policies.uniform import UniformPolicy

# Episodes are stepped in chunks, so that memory does not grow with their number.
_CHUNK, _CHUNK_STEPS = 2048, 2**24
_EPISODES = 2**15
_STEPPED_STEPS, _ENDLESS_STEPS = 2**17, 9e6
_WORK = 4e11
"""Multiplications, for a policy that says how many a step takes."""


class SimulatedValue(NamedTuple):
    value: float
    standard_error: float


def simulated_value(
    env: Env, policy: Policy | Mixture | None, *, episodes: int | None = None, seed: int = 0
) -> SimulatedValue:
    """The mean return over at least `episodes` episodes. None stands for uniform actions.

    The default is 32,768 episodes or, for Gymnasium, from 64 to 1,024 by the horizon. With no
    horizon, or a belief policy, it falls as far as 256 to keep the work in bounds.

    Args:
        env: The environment.
        policy: It may be your own: a pytree with a `memory`, whose `first` and `advance` take one
            episode and may carry any pytree, and an `act` that takes a batch.
        episodes: The least number to play.
        seed: The seed of the random draws.

    Returns:
        The `value` and its `standard_error`.

    Examples:
        >>> tiger = jaxpoac.load("tiger", horizon=4)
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
    if policy is None:
        policy = UniformPolicy(env.action_space, env.observation_space)
    if isinstance(policy, Mixture):
        components = policy.components
        count = len(jax.tree.leaves(components)[0])
    else:
        components, count = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], policy), 1
    spaces = env.observation_space, env.action_space
    sized = isinstance(components, WindowPolicy) and not isinstance(components, TranslatedPolicy)
    if sized and not is_plain(*spaces):
        components = in_spaces(components, *spaces)
    # Every component of a mixture plays the same number of episodes.
    each = max(-(-episodes // count), 2)
    chunk = min(each, _CHUNK, _CHUNK_STEPS // horizon_of(env))
    keys = jax.random.split(key, (-(-each // chunk), count))
    play: Any = _stepped_returns if stepped else _returns
    returns = np.asarray(play(env, components, keys, chunk, horizon_of(env)), float)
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


def _memory_of(policy: Any) -> Any:
    # A user's policy may name its memory `windows` alone.
    return getattr(policy, "windows", None) or policy.memory


def _stepped_returns(
    env: GymnasiumEnv, components: Any, keys: PRNGKeyArray, episodes: int, horizon: int
) -> Float[np.ndarray, "chunks components episodes"]:
    weights = np.asarray(env.discount, float) ** np.arange(horizon)
    returns = np.zeros((*keys.shape, episodes))
    with Copies(env, min(episodes, DEFAULT_COPIES)) as copies:
        for chunk, component in np.ndindex(keys.shape):
            policy = take(components, component)
            # Only a group of episodes is held at a time, since observations may be images.
            for first in range(0, episodes, copies.count):
                key = jax.random.fold_in(keys[chunk, component], first)
                for_policy, for_simulator = jax.random.split(key)
                player = Player(_memory_of(policy), jax.tree_util.Partial(_act, policy, for_policy))
                lengths = np.full(min(copies.count, episodes - first), horizon)
                played = play_episodes(copies, player, lengths, horizon, for_simulator)
                returns[chunk, component, first : first + len(lengths)] = weights @ played.rewards
    return returns


def _act(policy: Any, key: PRNGKeyArray, step: Int[Array, ""], carry: Any, episode: Any) -> Any:
    return policy.act(jax.random.fold_in(key, step), step, carry)


def _scan_while_live(body: Callable[..., Any], start: Any, steps: Int[Array, " L"]) -> Any:
    """A rollout's `scan`, whose rows are zeros, and cost nothing, once every episode has ended."""
    shapes = jax.eval_shape(body, start, steps[0])
    # The first step settles the dtypes of Python numbers in a user's first state.
    start = jax.tree.map(lambda leaf, shape: jnp.asarray(leaf, shape.dtype), start, shapes[0])
    idle = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes[1])

    def advance(now: Any, step: Int[Array, ""]) -> Any:
        return jax.lax.cond(now[1].ended.all(), lambda now, _: (now, idle), body, now, step)

    return jax.lax.scan(advance, start, steps)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _returns(
    env: Env, components: Any, keys: PRNGKeyArray, episodes: int, horizon: int
) -> Float[Array, "chunks components episodes"]:
    def play(inputs: tuple[Any, PRNGKeyArray]) -> Float[Array, " episodes"]:
        policy, key = inputs
        reset_key, key = jax.random.split(key)

        def step_keys(step: Int[Array, ""]) -> PRNGKeyArray:
            return jax.random.split(jax.random.fold_in(key, step))

        played = rollout(
            _memory_of(policy),
            lambda step, position: policy.act(step_keys(step)[0], step, position.carry),
            lambda step, states, _, action: env.play_batch(step_keys(step)[1], states, action),
            env.reset_batch(reset_key, episodes),
            horizon,
            env.can_end,
            _scan_while_live if env.can_end else jax.lax.scan,
        )
        return played.returns(env.discount, horizon)

    return jax.lax.map(lambda row: jax.lax.map(play, (components, row)), keys)

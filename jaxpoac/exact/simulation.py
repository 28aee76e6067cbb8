"""A seeded Monte Carlo value, for environments and policies that have no exact one."""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.compiling import QuickProgram
from jaxpoac.core.env import Env, horizon_of, is_endless, simulator_with_horizon
from jaxpoac.core.errors import check_count
from jaxpoac.core.pytrees import take
from jaxpoac.core.status import FaultError, Status
from jaxpoac.core.trajectories import discounts
from jaxpoac.envs.gymnasium.copies import DEFAULT_COPIES, Copies
from jaxpoac.envs.gymnasium.env import GymnasiumEnv
from jaxpoac.exact.playing import (
    components_of,
    largest_group,
    play_in_jax,
    play_on_host,
    refuse_faults,
)
from jaxpoac.policies.base import Mixture, Policy

# Episodes are stepped in chunks, so that memory does not grow with their number.
_CHUNK, _CHUNK_STEPS = 2048, 2**24
_EPISODES = 2**15
_STEPPED_STEPS, _ENDLESS_STEPS = 2**17, 9e6
_IDLE_TURNS_PER_STEP = 32
_WORK = 1e11
MOST_EPISODES = 10**8


class SimulatedValue(NamedTuple):
    value: float
    standard_error: float


class Sampled(NamedTuple):
    value: float
    standard_error: float
    episodes: int
    steps: int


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
    episodes = usual_episodes(env, policy) if episodes is None else episodes
    env = simulator_with_horizon(env)
    episodes = check_count("episodes", episodes, 2, MOST_EPISODES)
    components, count = components_of(env, policy)
    # Every component of a mixture plays the same number of episodes.
    each = max(-(-episodes // count), 2)
    chunk = _chunk(env, components, each)
    keys = jax.random.split(
        jax.random.key(check_count("seed", seed, 0)), (-(-each // chunk), count)
    )
    *_, found = _running(_chunks(env, components, chunk, keys))
    return SimulatedValue(found.value, found.standard_error)


def measured_value(
    env: Env,
    policy: Policy | Mixture | None,
    key: PRNGKeyArray,
    enough: Callable[[Sampled], bool],
    chunk: int,
) -> Sampled:
    """Play up to `chunk` episodes at a time, until the figures are `enough`."""
    env = simulator_with_horizon(env)
    components, count, size = _in_chunks(env, policy, chunk)
    keys = (jax.random.split(jax.random.fold_in(key, index), count) for index in itertools.count())
    with contextlib.closing(_chunks(env, components, size, keys)) as chunks:
        return next(filter(enough, _running(chunks)))


def compile_measuring(env: Env, policy: Policy, chunk: int) -> None:
    """What `measured_value` needs for a policy of this shape, in JAX. Nothing is played."""
    env = simulator_with_horizon(env)
    components, count, size = _in_chunks(env, policy, chunk)
    keys = jax.random.split(jax.random.key(0), count)
    _returns.jitted.lower(size, env, components, keys).compile()


def _in_chunks(env: Env, policy: Policy | Mixture | None, chunk: int) -> tuple[Any, int, int]:
    """The components, their number, and a size that divides their share of `chunk` evenly."""
    components, count = components_of(env, policy)
    each = max(-(-chunk // count), 2)
    return components, count, -(-each // -(-each // _chunk(env, components, each)))


def usual_episodes(env: Env, policy: Any) -> int:
    steps = min(_ENDLESS_STEPS if is_endless(env) else math.inf, affordable_steps(policy))
    if isinstance(env, GymnasiumEnv):
        return _affordable(simulator_with_horizon(env), _STEPPED_STEPS, 1024)
    return int(np.clip(steps / simulator_with_horizon(env).horizon, 256, _EPISODES))


def measured_uniform_value(env: Env) -> float:
    """Nobody asked for this figure, so long episodes are fewer."""
    by_default = isinstance(env, GymnasiumEnv) or is_endless(env)
    episodes = None if by_default else _affordable(env, _CHUNK_STEPS, _EPISODES)
    return simulated_value(env, None, episodes=episodes).value


def affordable_steps(policy: Any) -> float:
    """A bound on the work, for a policy that says how many multiplications a step takes."""
    return _WORK / getattr(policy, "work", 1)


def _affordable(env: Env, steps: int, most: int) -> int:
    return min(max(steps // horizon_of(env), 64), most)


def _chunk(env: Env, components: Any, most: int) -> int:
    return min(most, _CHUNK, _CHUNK_STEPS // horizon_of(env), largest_group(env, components, False))


def _running(chunks: Iterable[tuple[Float[np.ndarray, "components n"], int]]) -> Iterator[Sampled]:
    """The figures so far, after each chunk (Chan et al., 1979)."""
    each, steps, mean, squares = 0, 0, np.zeros(1), np.zeros(1)
    for returns, taken in chunks:
        if not np.isfinite(returns).all():
            raise FaultError(Status.NONFINITE_REWARD)
        count, change = returns.shape[1], returns.mean(axis=1) - mean
        squares = squares + count * (returns.var(axis=1) + change**2 * each / (each + count))
        each, steps = each + count, steps + taken
        mean, episodes = mean + change * (count / each), each * len(returns)
        error = math.sqrt(squares.mean() / max(each - 1, 1) / episodes)
        yield Sampled(float(mean.mean()), error, episodes, steps)


def _chunks(
    env: Env, components: Any, episodes: int, keys: Iterable[PRNGKeyArray]
) -> Generator[tuple[Float[np.ndarray, "components episodes"], int], None, None]:
    """For each row of `keys`, every component's returns, and the steps that they took."""
    if not isinstance(env, GymnasiumEnv):
        for row in keys:
            returns, steps, status = _returns(episodes, env, components, row)
            refuse_faults(status)
            # The loop turns to the horizon even once every episode has ended.
            least = returns.size * env.horizon // _IDLE_TURNS_PER_STEP
            yield np.asarray(returns, float), max(int(np.asarray(steps).sum(dtype=np.int64)), least)
        return
    weights = np.asarray(env.discount, float) ** np.arange(env.horizon)
    with Copies(env, min(episodes, DEFAULT_COPIES)) as copies:
        for row in keys:
            returns, steps = np.zeros((len(row), episodes)), 0
            firsts = range(0, episodes, copies.count)
            for component, first in itertools.product(range(len(row)), firsts):
                key, size = (
                    jax.random.fold_in(row[component], first),
                    min(copies.count, episodes - first),
                )
                group = play_on_host(
                    copies, env.horizon, take(components, component), key, size, False
                )
                returns[component, first : first + size] = (
                    weights[: len(group.rewards)] @ group.rewards
                )
                steps += int(group.lengths.sum())
            yield returns, steps


@QuickProgram
def _returns(
    episodes: int, env: Env, components: Any, keys: PRNGKeyArray
) -> tuple[Float[Array, "components episodes"], Int[Array, " components"], Array]:
    """Each component's returns, its steps and its status."""

    def play(inputs: tuple[Any, PRNGKeyArray]) -> tuple[Array, Array, Array]:
        group = play_in_jax(env, *inputs, episodes, False)
        weights = discounts(env.discount, env.horizon)[:, None]
        return (
            (weights * group.rewards).sum(axis=0),
            jnp.sum(group.lengths),
            jnp.asarray(group.status),
        )

    return jax.lax.map(play, (components, keys))

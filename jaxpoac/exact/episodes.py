"""Whole episodes of a policy, for someone to look at or learn from."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpoac.core.env import Env, horizon_of, simulator_with_horizon
from jaxpoac.core.errors import check_count, check_fits, check_seed
from jaxpoac.core.pytrees import take
from jaxpoac.envs.gymnasium.copies import DEFAULT_COPIES, Copies
from jaxpoac.envs.gymnasium.env import GymnasiumEnv
from jaxpoac.exact import playing
from jaxpoac.policies.base import Mixture, Policy

DEFAULT_EPISODES = 100


class PlayedEpisodes(NamedTuple):
    """N episodes in NumPy arrays, padded with zeros to the length L of the longest.

    Attributes:
        observations: `[N,L+1,...]`, or a dict or tuple of such arrays. The last observation of
            episode i is at `lengths[i]`.
        actions: `[N,L,...]`, likewise. Action t answers observation t.
        rewards: `[N,L]`, undiscounted.
        lengths: `[N]`, the steps taken.
        terminated: `[N]`, whether the task itself ended the episode.
        truncated: `[N]`, whether the horizon or a time limit did instead.
        returns: `[N]`, the sums of rewards under the environment's discount.
    """

    observations: Any
    actions: Any
    rewards: Float[np.ndarray, "N L"]
    lengths: Int[np.ndarray, " N"]
    terminated: Bool[np.ndarray, " N"]
    truncated: Bool[np.ndarray, " N"]
    returns: Float[np.ndarray, " N"]


def play(
    env: Env, policy: Policy | Mixture | None, *, episodes: int = DEFAULT_EPISODES, seed: int = 0
) -> PlayedEpisodes:
    """Play a policy in a JAX or Gymnasium environment, and return the episodes.

    Observations and actions are as the policy saw and gave them. With no horizon, an episode is
    truncated once the discount has fallen to 10⁻⁶. Episodes that would pass the memory limit, were
    they all to reach the horizon, are refused before any is played.

    Args:
        env: The environment.
        policy: Any that `exact.simulated_value` takes. None stands for uniform actions. Under a
            mixture, each episode follows a component drawn for it.
        episodes: How many to play.
        seed: The seed of the random draws.

    Returns:
        The `observations`, `actions`, `rewards`, `lengths`, `terminated`, `truncated` and
            `returns`, each with a row for each episode.

    Examples:
        >>> played = jaxpoac.play(jaxpoac.load("tiger", horizon=4), None, episodes=8)
        >>> played.observations.shape, played.rewards.shape, played.returns.shape
        ((8, 5), (8, 4), (8,))
    """
    env, seed = simulator_with_horizon(env), check_seed("`seed`", seed)
    episodes, horizon = check_count("`episodes`", episodes), horizon_of(env)
    # Trimming them to the longest episode takes a copy.
    size = (1 + env.can_end) * episodes * (horizon + 1) * playing.step_bytes(env)
    check_fits(
        f"{episodes:,} episodes of {horizon:,} steps", size, "Lower `episodes` or `horizon`."
    )

    whole: Any = None
    lengths, terminated = np.zeros(episodes, np.int32), np.zeros(episodes, bool)
    for rows, group in _groups(env, policy, episodes, seed):
        playing.refuse_faults(group.status)
        lengths[rows], terminated[rows] = group.lengths[: len(rows)], group.terminated[: len(rows)]
        parts = _by_episode(group, lengths[rows])
        if whole is None:
            blank = functools.partial(_blank, episodes, horizon - lengths[rows].max())
            whole = jax.tree.map(blank, parts)
        for column, part in zip(jax.tree.leaves(whole), jax.tree.leaves(parts), strict=True):
            column[rows, : part.shape[1]] = part
    unused = horizon - lengths.max()
    observations, actions, rewards = jax.tree.map(
        lambda leaf: np.ascontiguousarray(leaf[:, : leaf.shape[1] - unused]), whole
    )
    returns = rewards @ np.asarray(env.discount, float) ** np.arange(rewards.shape[1])
    return PlayedEpisodes(observations, actions, rewards, lengths, terminated, ~terminated, returns)


def _groups(
    env: Env, policy: Policy | Mixture | None, episodes: int, seed: int
) -> Iterator[tuple[Int[np.ndarray, " n"], playing.PlayedGroup]]:
    """Episodes' numbers, and a group that begins with those. All groups have one compiled size."""
    components, count = playing.components_of(env, policy)
    followed = np.random.default_rng(seed).integers(count, size=episodes)
    most = int(np.bincount(followed).max())
    size = min(most, playing.largest_group(env, components, record=True))
    with contextlib.ExitStack() as stack:
        play_group: Any = functools.partial(playing.play_in_jax, env)
        if isinstance(env, GymnasiumEnv):
            copies = stack.enter_context(Copies(env, min(size, DEFAULT_COPIES)))
            size = min(size, copies.count)
            play_group = functools.partial(playing.play_on_host, copies, horizon_of(env))
        for component in np.unique(followed).tolist():
            own, numbers = take(components, component), np.flatnonzero(followed == component)
            for rows in np.split(numbers, range(size, len(numbers), size)):
                key = jax.random.fold_in(jax.random.key(np.uint32(seed)), rows[0])
                yield rows, jax.device_get(play_group(own, key, size, True))


def _by_episode(group: playing.PlayedGroup, lengths: Int[np.ndarray, " n"]) -> tuple[Any, Any, Any]:
    """The observations, actions and rewards of the first n episodes, with zeros after each end."""
    assert group.recording is not None
    first, actions, later = group.recording
    taken = np.arange(lengths.max()) < lengths[:, None]

    def padded(steps: np.ndarray) -> np.ndarray:
        rows = np.array(steps[: lengths.max(), : len(lengths)].swapaxes(0, 1))
        rows[~taken] = 0
        return rows

    def joined(head: np.ndarray, tail: np.ndarray) -> np.ndarray:
        return np.concatenate([head[: len(lengths), None], padded(tail)], axis=1)

    return jax.tree.map(joined, first, later), *jax.tree.map(padded, (actions, group.rewards))


def _blank(episodes: int, more_steps: int, part: np.ndarray) -> np.ndarray:
    return np.zeros((episodes, part.shape[1] + more_steps, *part.shape[2:]), part.dtype)

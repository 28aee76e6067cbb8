"""Whole episodes on `Copies`, with one JAX call for each step."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import take
from jaxpoac.envs.gymnasium_copies import Copies


class HostEpisodes(NamedTuple):
    """The arguments of `tell`. Entries after an episode's last step are padding."""

    observations: Any
    """`[L+1,N,...]`"""
    actions: Any
    """`[L,N,...]`"""
    rewards: Float[np.ndarray, "L N"]
    terminated: Bool[np.ndarray, "L N"]
    truncated: Bool[np.ndarray, "L N"]


class Player(NamedTuple):
    memory: Any
    act: jax.tree_util.Partial
    """`act(step, carry[N], episode[N])` gives the actions of the episodes with those numbers."""


def play_episodes(
    copies: Copies, player: Player, lengths: Int[np.ndarray, " N"], steps: int, key: PRNGKeyArray
) -> HostEpisodes:
    """Episode i is played for `lengths[i]` steps at most, and `key` gives each a seed of its own.

    So the episodes depend neither on the number of copies, nor on what those played before.
    """
    count = len(lengths)
    seeds = np.asarray(jax.random.bits(key, (count,), np.uint32))
    groups = np.array_split(np.arange(count, dtype=np.int32), -(-count // copies.count))
    parts = []
    for group in groups:
        # A run that has stopped asks for no steps, and its simulator is left alone.
        first = copies.reset(np.full(len(group), lengths.any()), seeds[group].tolist())
        parts.append(_play(copies, player, group, lengths[group], steps, first))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=1), *parts)


def _play(
    copies: Copies,
    player: Player,
    group: Int[np.ndarray, " N"],
    lengths: Int[np.ndarray, " N"],
    steps: int,
    first: Any,
) -> HostEpisodes:
    carry, action = _begin(player, group, first)
    flags = np.zeros((2, steps, len(group)), bool)
    rewards = np.zeros((steps, len(group)), np.float32)
    played = HostEpisodes(_repeated(first, steps + 1), _repeated(action, steps), rewards, *flags)
    later = played._replace(observations=take(played.observations, slice(1, None)))

    wanted, columns = lengths > 0, jax.tree.leaves(later)
    for step in range(steps if wanted.any() else 0):
        action = jax.tree.map(np.asarray, action)
        observation, *figures = outcome = copies.step(action, wanted)
        values = jax.tree.leaves((observation, action, figures))
        for column, value in zip(columns, values, strict=True):
            column[step] = value
        wanted = wanted & ~(outcome.terminated | outcome.truncated) & (step + 1 < lengths)
        if not wanted.any():
            break
        carry, action = _go_on(player, group, np.int32(step + 1), carry, action, observation)
    return played


def _repeated(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], count, axis=0), tree)


@jax.jit
def _begin(player: Player, group: Int[Array, " N"], observation: Any) -> tuple[Any, Any]:
    carry = jax.vmap(player.memory.first)(observation)
    return carry, player.act(np.int32(0), carry, group)


@jax.jit
def _go_on(
    player: Player,
    group: Int[Array, " N"],
    step: Int[Array, ""],
    carry: Any,
    action: Any,
    observation: Any,
) -> tuple[Any, Any]:
    carry = jax.vmap(player.memory.advance)(carry, action, observation)
    return carry, player.act(step, carry, group)

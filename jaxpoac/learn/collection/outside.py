"""Answering a request on simulators outside JAX, with one JAX call for each step."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import take
from jaxpoac.learn.collection.asking import Request
from jaxpoac.learn.collection.base import Simulators
from jaxpoac.memory.rollout import host_rollout


class Answer(NamedTuple):
    """The arguments of `tell`."""

    observations: Any
    """`[L+1,N,...]`"""
    actions: Any
    """`[L,N,...]`"""
    rewards: Float[np.ndarray, "L N"]
    terminated: Bool[np.ndarray, "L N"]
    truncated: Bool[np.ndarray, "L N"]


def play_parallel(
    simulators: Simulators, request: Any, key: PRNGKeyArray, observation: Any
) -> dict[str, Any]:
    """An `Answer`, with the `info` of last steps, and the steps that simulators spent `idle`.

    `observation` is where the simulators stand, unless the request restarts them.
    """
    wanted, cursor, ended = np.asarray(request.length) > 0, request.cursor, request.ended
    if request.restart:
        seeds = jax.random.bits(key, wanted.shape, np.uint32)
        observation = simulators.reset(np.full_like(wanted, wanted.any()), seeds.tolist())
    observations, rows, idle = [observation], [], np.zeros((request.steps, len(wanted)), bool)
    numbers = np.full((*idle.shape, len(simulators.info_names)), np.nan, np.float32)
    for step in range(request.steps):
        cursor, *chosen = request.act(np.int32(step), cursor, observations[-1], ended)
        action, stop = jax.tree.map(np.asarray, chosen)
        idle[step] = simulators.idle[: len(wanted)]
        outcome = simulators.step(action, wanted)
        ended = stop | outcome.terminated | outcome.truncated | idle[step]
        again = ended & wanted
        if (some := again.any()) and simulators.info_names:
            numbers[step, again] = simulators.numbers(again)
        observations.append(simulators.reset(again) if some else outcome.observation)
        rows.append((action, *outcome[1:]))
    stacked = (jax.tree.map(lambda *leaves: np.stack(leaves), *x) for x in (observations, rows))
    info = dict(zip(simulators.info_names, np.moveaxis(numbers, -1, 0), strict=True))
    return Answer(next(stacked), *next(stacked))._asdict() | {"info": info, "idle": idle}


def play_episodes(simulators: Simulators, request: Request, key: PRNGKeyArray) -> Answer:
    """`key` gives each episode a seed of its own. Entries after its last step are padding.

    So the episodes depend neither on the number of copies, nor on what those played before.
    """
    lengths, count = np.asarray(request.length), request.episodes
    seeds = np.asarray(jax.random.bits(key, (count,), np.uint32))
    groups = np.array_split(np.arange(count, dtype=np.int32), -(-count // simulators.count))
    parts = []
    for group in groups:
        # A run that has stopped asks for no steps, and its simulator is left alone.
        first = simulators.reset(np.full(len(group), lengths.any()), seeds[group].tolist())
        parts.append(_play_group(simulators, request, group, lengths[group], first))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=1), *parts)


def _play_group(
    simulators: Simulators,
    request: Request,
    group: Int[np.ndarray, " N"],
    lengths: Int[np.ndarray, " N"],
    first: Any,
) -> Answer:
    act, steps = jax.tree_util.Partial(_act, request, group), request.steps
    blank = simulators.allowed_actions(first)
    flags = np.zeros((2, steps, len(group)), bool)
    rewards = np.zeros((steps, len(group)), np.float32)
    played = Answer(_repeated(first, steps + 1), _repeated(blank, steps), rewards, *flags)
    later = played._replace(observations=take(played.observations, slice(1, None)))
    taken = host_rollout(request.memory, act, simulators.step, first, lengths)
    for step, (action, (observation, *figures), _) in enumerate(taken):
        values = jax.tree.leaves((observation, action, figures))
        for column, value in zip(jax.tree.leaves(later), values, strict=True):
            column[step] = value
    return played


def _act(request: Request, group: Int[Array, " N"], step: Int[Array, ""], carry: Any) -> Any:
    return request.act(step, carry, group)


def _repeated(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], count, axis=0), tree)

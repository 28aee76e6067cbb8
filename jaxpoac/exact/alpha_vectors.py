"""The optimal value of every belief, as the upper envelope of finitely many linear functions."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.exact.graphs import StepPlan
from jaxpoac.exact.pruning import prune
from jaxpoac.exact.work import WorkLimit, product_work
from jaxpoac.models.dynamics import Dynamics

_WORTH_PRUNING = 10_000
"""From this many beliefs on, pruning the vectors costs less than multiplying by them all."""


def back_up(
    model: Dynamics, step: int, vectors: Float[np.ndarray, "n S"], limit: WorkLimit
) -> tuple[Float[np.ndarray, "m S"], StepPlan]:
    """The vectors of `step` from those of the next, pruning after each observation's sum."""
    by_action = []
    for action in range(model.actions):
        sums, links = model.reward_at(step)[None, :, action], np.zeros((1, model.observations), int)
        for observation, futures in _futures(model, step, action, vectors, limit):
            futures = futures[useful := prune(futures, limit)]
            limit.spend(100 * len(sums) * futures.size)
            crossed = (sums[:, None] + futures).reshape(-1, model.states)
            plain = 1 in (len(sums), len(futures))
            kept = np.arange(len(crossed)) if plain else prune(crossed, limit)
            sums, links = crossed[kept], links[kept // len(futures)]
            links[:, observation] = useful[kept % len(futures)]
        by_action.append((sums, np.full(len(sums), action), links))
    sums, actions, links = map(np.concatenate, zip(*by_action, strict=True))
    kept = prune(sums, limit)
    return sums[kept], StepPlan(actions[kept], links[kept])


def look_ahead(
    model: Dynamics,
    step: int,
    beliefs: Float[np.ndarray, "N S"],
    vectors: Float[np.ndarray, "n S"],
    limit: WorkLimit,
) -> tuple[Float[np.ndarray, " N"], Int[np.ndarray, " N"]]:
    """The optimal value and action of each belief at `step`, given the next step's vectors."""
    values, actions = np.full(len(beliefs), -np.inf), np.zeros(len(beliefs), int)
    for action in range(model.actions):
        total = beliefs @ model.reward_at(step)[:, action]
        for _, futures in _futures(model, step, action, vectors, limit):
            futures = futures[prune(futures, limit)] if len(beliefs) >= _WORTH_PRUNING else futures
            limit.spend(product_work(len(beliefs), model.states, len(futures)))
            size = 1 + 2**17 // len(futures)
            for first in range(0, len(beliefs), size):
                chunk = slice(first, first + size)
                total[chunk] += (futures @ beliefs[chunk].T).max(axis=0)
        values, actions = np.maximum(values, total), np.where(total > values, action, actions)
    return values, actions


def plan_ahead(
    model: Dynamics,
    step: int,
    beliefs: Float[np.ndarray, "N S"],
    actions: Int[np.ndarray, " N"],
    vectors: Float[np.ndarray, "n S"],
) -> StepPlan:
    """After its action, each belief goes on with the best vector for each observation."""
    links = np.zeros((len(beliefs), model.observations), int)
    for action in np.unique(actions).tolist():
        own = np.flatnonzero(actions == action)
        for observation, futures in _futures(model, step, action, vectors, WorkLimit(np.inf)):
            for chunk in np.array_split(own, 1 + len(own) * len(futures) // 2**20):
                links[chunk, observation] = (beliefs[chunk] @ futures.T).argmax(axis=1)
    return StepPlan(actions, links)


def _futures(
    model: Dynamics, step: int, action: int, vectors: Float[np.ndarray, "n S"], limit: WorkLimit
) -> Iterator[tuple[int, Float[np.ndarray, "n S"]]]:
    """For each observation, the discounted part of each vector that is earned after seeing it."""
    if not vectors.any():
        return
    for observation, chances in enumerate(model.later_emission()[action].T):
        emits = np.flatnonzero(chances)
        if len(emits):
            limit.spend(product_work(len(vectors) + 16, len(emits), model.states))
            earned = model.discount * (vectors[:, emits] * chances[emits])
            yield observation, model.pull(step, action, earned, at=emits)

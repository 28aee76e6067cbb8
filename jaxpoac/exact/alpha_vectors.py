"""The optimal value of every belief, as the upper envelope of finitely many linear functions."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from jaxpoac.exact.pruning import prune
from jaxpoac.exact.work import WorkLimit, product_work
from jaxpoac.models.dynamics import Dynamics

_WORTH_PRUNING = 10_000
"""From this many beliefs on, pruning the vectors costs less than multiplying by them all."""


def back_up(
    model: Dynamics, step: int, vectors: Float[np.ndarray, "n S"], limit: WorkLimit
) -> Float[np.ndarray, "m S"]:
    """The vectors of `step` from those of the next, pruning after each observation's sum."""
    by_action = []
    for action in range(model.actions):
        sums = model.reward_at(step)[None, :, action]
        for futures in _futures(model, step, action, vectors, limit):
            futures = prune(futures, limit)
            limit.spend(100 * len(sums) * futures.size)
            crossed = (sums[:, None] + futures).reshape(-1, model.states)
            sums = crossed if 1 in (len(sums), len(futures)) else prune(crossed, limit)
        by_action.append(sums)
    return prune(np.concatenate(by_action), limit)


def look_ahead(
    model: Dynamics,
    step: int,
    beliefs: Float[np.ndarray, "N S"],
    vectors: Float[np.ndarray, "n S"],
    limit: WorkLimit,
) -> Float[np.ndarray, " N"]:
    """The optimal value of each belief at `step`, given the vectors of the next step."""
    values = np.full(len(beliefs), -np.inf)
    for action in range(model.actions):
        total = beliefs @ model.reward_at(step)[:, action]
        for futures in _futures(model, step, action, vectors, limit):
            futures = prune(futures, limit) if len(beliefs) >= _WORTH_PRUNING else futures
            limit.spend(product_work(len(beliefs), model.states, len(futures)))
            size = 1 + 2**17 // len(futures)
            for first in range(0, len(beliefs), size):
                chunk = slice(first, first + size)
                total[chunk] += (futures @ beliefs[chunk].T).max(axis=0)
        values = np.maximum(values, total)
    return values


def _futures(
    model: Dynamics, step: int, action: int, vectors: Float[np.ndarray, "n S"], limit: WorkLimit
) -> Iterator[Float[np.ndarray, "n S"]]:
    """For each observation, the discounted part of each vector that is earned after seeing it."""
    if not vectors.any():
        return
    for chances in model.later_emission()[action].T:
        emits = np.flatnonzero(chances)
        if len(emits):
            limit.spend(product_work(len(vectors) + 16, len(emits), model.states))
            earned = model.discount * (vectors[:, emits] * chances[emits])
            yield model.pull(step, action, earned, at=emits)

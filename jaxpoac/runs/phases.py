"""How a learning round divides into collecting, statistics, loss and search.

A round is one fused program, so each phase is timed as a program of its own: the part of the
search's update that some of its outputs need, with the rest removed by the compiler.
"""

import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxpoac.learn.collection.base import Played
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.states import LearnerState

_SAMPLED_ROUNDS = 6


def best_seconds(
    function: Callable[..., Any], *arguments: Any, repeats: int = 2, at_least: float = 0.02
) -> float:
    """The fastest call after one that compiles, over `repeats` calls and `at_least` seconds."""
    jax.block_until_ready(function(*arguments))
    times: list[float] = []
    while len(times) < repeats or sum(times) < at_least:
        began = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - began)
    return min(times)


def phase_seconds(
    learner: Learner, state: LearnerState, advance: Callable[[LearnerState, int], LearnerState]
) -> dict[str, float]:
    """Seconds per learning round, averaged over rounds from the first to the last.

    A search that names no stages has two phases, `collect` and `update`.
    """
    stages = list(jax.eval_shape(_stages, learner, state, *_collect(learner, state)))
    last = learner.budget.learning_rounds - 1
    samples = []
    for index in np.unique(np.linspace(0, last, _SAMPLED_ROUNDS).astype(int)):
        state = advance(state, index - int(state.round))
        collect = best_seconds(_collect, learner, state)
        played = _collect(learner, state)
        reached = [
            best_seconds(_until, count, learner, state, *played)
            for count in range(1, len(stages) + 1)
        ]
        whole = best_seconds(advance, state, 1)
        samples.append([0, collect, *np.add(collect, reached), whole])
    # Each program includes those before it. Noise must not make a phase negative.
    seconds = np.diff(np.maximum.accumulate(np.mean(samples, axis=0)))
    names = ["collect", *stages, "search" if stages else "update"]
    return dict(zip(names, seconds.tolist(), strict=True))


@jax.jit
def _collect(learner: Learner, state: LearnerState) -> tuple:
    return (learner._collect(state),)


def _stages(learner: Learner, state: LearnerState, played: Played) -> OrderedDict[str, Any]:
    evidence = learner._evidence(state, played)[1]
    updated, _ = learner.search.update(state.search, state.key, evidence)
    # JAX would sort a plain dictionary.
    return OrderedDict(learner.search.stages(state.search, updated, evidence))


@jax.jit(static_argnums=0)
def _until(count: int, *arguments: Any) -> list[Any]:
    return list(_stages(*arguments).values())[:count]

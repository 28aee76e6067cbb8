"""How a learning round divides into phases, on average from the first round to the last.

A round is one fused program. A network's is labelled, and traced. In the others, each phase is
timed as a program of its own: the part of the search's update that some of its outputs need, with
the rest removed by the compiler.
"""

import functools
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxpoac.learn.collection.base import Played
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.states import LearnerState
from jaxpoac.runs.profile import scoped

REPEATS, _SAMPLED_ROUNDS = 3, 6

Advance = Callable[[LearnerState, int], LearnerState]
PhaseSeconds = dict[str, list[float]]
"""The seconds of each phase in a round, for each repeat of the measurement."""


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


def staged_seconds(learner: Learner, first: LearnerState, advance: Advance) -> PhaseSeconds:
    """A search that names no stages has two phases, `collect` and `update`."""
    stages = list(jax.eval_shape(_stages, learner, first, *_collect(learner, first)))
    timed = functools.partial(best_seconds, at_least=0.01)

    def reached(state: LearnerState) -> list[float]:
        collect, played = timed(_collect, learner, state), _collect(learner, state)
        later = [timed(_until, count + 1, learner, state, *played) for count in range(len(stages))]
        return [0, collect, *np.add(collect, later), timed(advance, state, 1)]

    states = _sampled_states(learner, first, advance)
    samples = [[reached(state) for _ in range(REPEATS)] for state in states]
    # Each program includes those before it. Noise must not make a phase negative.
    seconds = np.diff(np.maximum.accumulate(np.mean(samples, axis=0), axis=1))
    names = ["collect", *stages, "search" if stages else "update"]
    return dict(zip(names, seconds.T.tolist(), strict=True))


def labelled_seconds(
    learner: Learner, first: LearnerState, advance: Advance, program: str
) -> PhaseSeconds:
    """`program` is the compiled text of `advance`. A trace gives the shares of untraced rounds."""
    states, phases = _sampled_states(learner, first, advance), scoped.phases_by_operation(program)
    calls = [functools.partial(advance, state, 1) for state in states]
    found: PhaseSeconds = {name: [] for name in scoped.PHASES}
    for _ in range(REPEATS):
        seconds = float(np.mean([best_seconds(call, repeats=1) for call in calls]))
        for name, share in scoped.traced_shares(phases, calls).items():
            found[name].append(share * seconds)
    return found


def _sampled_states(
    learner: Learner, state: LearnerState, advance: Advance
) -> Iterator[LearnerState]:
    last = learner.budget.learning_rounds - 1
    for index in np.unique(np.linspace(0, last, _SAMPLED_ROUNDS).astype(int)):
        state = advance(state, index - int(state.round))
        yield state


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

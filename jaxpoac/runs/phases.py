"""How a learning round divides into collecting, statistics, loss and search.

A round is one fused program, so each phase is timed as a program of its own: the part of the
search's update that some of its outputs need, with the rest removed by the compiler.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.episodes import RoundPlan, play, probed_transitions
from jaxpoac.learn.finite.grid import GridSearch
from jaxpoac.learn.loop import Learner, LearnerState
from jaxpoac.learn.search import Round
from jaxpoac.learn.tabular.linear import LinearSearch
from jaxpoac.learn.tabular.operators import operators
from jaxpoac.learn.tabular.ucbvi import UCBVI
from jaxpoac.learn.tallies import tally

_SAMPLED_ROUNDS = 6

Stage = Callable[[Any, Any, Trajectory], Any]
"""From a search, its updated state and the round's episodes, to what is known by that stage."""

_STAGES: dict[type, dict[str, Stage]] = {
    LinearSearch: {
        "statistics": lambda search, state, _: (state.model, state.returns),
        "loss": lambda search, state, _: (
            (state.model, state.returns),
            operators(state.regression, state.model, search.windows),
        ),
    },
    GridSearch: {
        # The state's own tallies are reset by the search, so they would drag it along.
        "statistics": lambda search, _, episodes: tally(
            probed_transitions(episodes, search.horizon), search.windows
        ),
        "loss": lambda search, state, _: state.mask,
    },
    UCBVI: {"statistics": lambda search, state, _: state.model},
}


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

    A search whose stages are not listed here has two phases, `collect` and `update`.
    """
    stages = _STAGES.get(type(learner.search), {})
    last = learner.budget.learning_rounds - 1
    samples = []
    for index in np.unique(np.linspace(0, last, _SAMPLED_ROUNDS).astype(int)):
        state = advance(state, index - int(state.round))
        collect = best_seconds(_collect, learner, state)
        played = _collect(learner, state)
        reached = [
            best_seconds(_until, stage, learner, state, *played) for stage in stages.values()
        ]
        whole = best_seconds(advance, state, 1)
        samples.append([0, collect, *np.add(collect, reached), whole])
    # Each program includes those before it. Noise must not make a phase negative.
    seconds = np.diff(np.maximum.accumulate(np.mean(samples, axis=0)))
    names = ["collect", *stages, "search" if stages else "update"]
    return dict(zip(names, seconds.tolist(), strict=True))


@jax.jit
def _collect(learner: Learner, state: LearnerState) -> tuple[RoundPlan, Trajectory]:
    plan = learner._plan(state)
    return plan, play(learner.env, learner.search.probe, plan, learner._longest_episode)


@jax.jit(static_argnums=0)
def _until(
    stage: Stage, learner: Learner, state: LearnerState, plan: RoundPlan, episodes: Trajectory
) -> Any:
    returns = learner._measure(episodes, plan.switch == learner.env.horizon, state.return_bounds)
    evidence = Round(state.round, learner.budget.learning_rounds, episodes, returns)
    updated, _ = learner.search.update(state.search, state.key, evidence)
    return stage(learner.search, updated, episodes)

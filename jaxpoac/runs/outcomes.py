"""The figures that `learn` and `sweep` give for a finished run."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from jaxpoac.core.env import Env, horizon_of, is_endless
from jaxpoac.core.errors import if_in_reach
from jaxpoac.core.status import FaultError, Status
from jaxpoac.exact import solve, uniform_value, value
from jaxpoac.exact.families import family_of
from jaxpoac.exact.simulation import Sampled, measured_uniform_value
from jaxpoac.formats.loading import is_task
from jaxpoac.learn.results import Result
from jaxpoac.runs.experiment import Experiment
from jaxpoac.runs.values import counted_value, precise_value

_ENDLESS_EPISODES = 4096
_QUICK_EFFORT, _COMPARED_STEPS = 0.05, 2**19


def outcome(
    experiment: Experiment,
    seed: int,
    policy: Any,
    learned: Mapping[str, Any],
    references: Mapping[str, float | None],
) -> dict[str, Any]:
    """`learned` is the run's `unmeasured_outcome`."""
    exact, best = exact_value(experiment.env, policy), references["reference_value"]
    found: Any = (float(exact), 0.0, 0) if exact is not None else None
    if found is None and not status_of(learned["status"]).environment_fault:
        try:
            found = _sampled_value(experiment, seed, policy, learned, references)
        except FaultError as fault:
            # Training missed it. Like a fault there, it ends this run alone.
            learned = {**learned, "status": fault.status.label}
    return {
        **learned,
        **dict(zip(("value", "standard_error", "value_episodes"), found or (), strict=False)),
        "value_is_exact": exact is not None,
        **references,
        "reference_value": best if best is None or exact is None else max(best, float(exact)),
    }


def _sampled_value(
    experiment: Experiment, seed: int, policy: Any, learned: Mapping[str, Any], references: Any
) -> Sampled | None:
    env, settings = experiment.env, experiment.settings
    if settings.episodes is not None:
        return counted_value(env, policy, seed, settings.episodes) if settings.episodes else None
    # Beside an optimum or its bounds, a 1% share of the lead over uniform play can be too coarse.
    least = _ENDLESS_EPISODES if is_endless(env) and env.runs_in_jax else 0
    if not is_endless(env) and references.get("optimal_value") is not None:
        least = int(np.clip(_COMPARED_STEPS // horizon_of(env), 256, 2**15))
    uniform, span = np.array([references["uniform_value"], learned["return_range"]], float)
    budget = cast(int, settings.steps)
    return precise_value(env, policy, seed, budget, uniform, np.nan_to_num(span), least)


def unmeasured_outcome(result: Result) -> dict[str, Any]:
    """What the learner itself knows, which can be saved before anything is measured."""
    return {
        "value": float(result.estimate),
        "standard_error": float(result.standard_error),
        "value_episodes": 0,
        "value_is_exact": False,
        "return_range": float(result.return_range),
        "estimate": float(result.estimate),
        "interval": np.asarray(result.interval).tolist(),
        "interval_is_proven": bool(result.interval_is_proven),
        **dict.fromkeys(("uniform_value", "reference_value", "optimal_value", "best_in_grid")),
        "env_steps": int(result.env_steps),
        "status": Status(int(result.status)).label,
    }


def exact_value(env: Env, policy: Any) -> Any:
    """The value of a policy or a batch of them, or None where the model is out of reach."""
    return if_in_reach(lambda: value(env, policy))


def baseline_value(env: Env, episodes: int | None = None) -> float | None:
    """The uniform policy's value: exact, or else measured, unless the environment is faulty."""
    exact = if_in_reach(lambda: uniform_value(env))
    if exact is not None or episodes == 0:
        return exact
    if episodes is None:
        return if_in_reach(lambda: measured_uniform_value(env))
    return if_in_reach(lambda: counted_value(env, None, 0, episodes).value)


def reference_values(
    experiment: Experiment, progress: Callable[[float, float, float], None] | None = None
) -> dict[str, float | None]:
    """The uniform policy's value, and the best with this memory, with any, and in the grid.

    With no horizon, the reference is the solver's lower bound, and `progress` is the solver's.
    """
    env, settings, classes = experiment.env, experiment.settings, experiment.classes
    if is_endless(env):
        found = if_in_reach(lambda: solve(env, progress=progress))
        lower, upper = (None, None) if found is None else found[:2]
        references = {
            "uniform_value": baseline_value(env, settings.episodes),
            "reference_value": lower,
        }
        return references | {"best_in_grid": None, "lower": lower, "upper": upper}
    # A named task always has a reference. Nobody asked for a file's, so it must come quickly.
    family, only_if_quick = family_of(env), not is_task(settings.env)
    found = if_in_reach(lambda: family.optimal_value(_QUICK_EFFORT))
    optimum = None if found is None else found.value
    if only_if_quick and optimum is not None and not isinstance(settings.memory, int):
        # Such a memory has no length, so it is compared with the best of all.
        best = optimum
    else:
        memory = experiment.reference_memory
        best = if_in_reach(lambda: family.reference_value(memory, only_if_quick))
    uniform, in_grid = baseline_value(env, settings.episodes), None
    if best is not None and uniform is not None:
        # A heuristic can do worse, as over a very short horizon.
        best = max(best, uniform)
    if classes is not None and (values := exact_value(env, classes.policies)) is not None:
        in_grid = float(values.max())
        best = None if best is None else max(best, in_grid)
    return {
        "uniform_value": uniform,
        "reference_value": best,
        "optimal_value": optimum,
        "best_in_grid": in_grid,
    }


def status_of(label: str) -> Status:
    return next(status for status in Status if status.label == label)


def pair_count(experiment: Experiment) -> int | None:
    """The size of the grid, where the classes are two plain lists."""
    classes = experiment.classes
    if experiment.settings.search != "grid" or classes is None:
        return None
    return len(classes.policies) * len(classes.critics)  # type: ignore[arg-type]

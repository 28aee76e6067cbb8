"""The figures that `learn` and `sweep` give for a finished run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxpoac.exact import simulated_value
from jaxpoac.learn.results import Result
from jaxpoac.learn.status import Status
from jaxpoac.sweep.experiment import Experiment, exact_value


def outcome(
    experiment: Experiment, result: Result, references: Mapping[str, float | None]
) -> dict[str, Any]:
    exact, best = exact_value(experiment.env, result.policy), references["reference_value"]
    status, value = Status(int(result.status)), result.estimate if exact is None else exact
    if np.isnan(value) and not status.environment_fault:
        # Too few rounds left none for measuring. These episodes choose nothing.
        value = simulated_value(experiment.env, result.policy).value
    return {
        "value": float(value),
        "value_is_exact": exact is not None,
        "estimate": float(result.estimate),
        "interval": np.asarray(result.interval).tolist(),
        **references,
        "reference_value": best if best is None or exact is None else max(best, float(exact)),
        "env_steps": int(result.env_steps),
        "status": status.label,
    }


def status_of(label: str) -> Status:
    return next(status for status in Status if status.label == label)


def pair_count(experiment: Experiment) -> int | None:
    """The size of the grid, where the classes are two plain lists."""
    classes = experiment.classes
    if experiment.settings.search != "grid" or classes is None:
        return None
    return len(classes.policies) * len(classes.critics)  # type: ignore[arg-type]

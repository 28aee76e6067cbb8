"""One score across a sweep's tasks for each way of learning, after Agarwal et al. (2021)."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpoac.report.labels import divide_keys, label
from jaxpoac.report.summaries import (
    IntervalEstimate,
    PointSummary,
    interquartile_mean,
    student_interval,
)

_RESAMPLES = 1000


class Aggregate(NamedTuple):
    """A score is 0 for the uniform policy's value, and 1 for the best known on that task."""

    name: str
    tasks: int
    runs: int
    iqm: IntervalEstimate
    mean: IntervalEstimate
    """Of the tasks' mean scores."""


def aggregate(points: Sequence[PointSummary], axes: Sequence[str]) -> list[Aggregate]:
    """Over the tasks that have both values and that every way has run. Empty without two such."""
    of_task, of_way = divide_keys([point.names for point in points], axes)
    best: dict[str, float] = defaultdict(lambda: -np.inf)
    for point in points:
        task = label(point.names, of_task)
        best[task] = np.fmax(best[task], point.reference)
    scores: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for point in points:
        task, own = label(point.names, of_task), scores[label(point.names, of_way) or "All runs"]
        if (gap := best[task] - point.uniform) > 0:
            # A failed run scores as uniform play does.
            own[task] = np.pad((point.finals - point.uniform) / gap, (0, point.failed))
    shared = [task for task in best if all(task in own for own in scores.values())]
    if len(shared) < 2:
        return []
    return [_across(name, [own[task] for task in shared]) for name, own in scores.items()]


def _across(name: str, tasks: list[Float[np.ndarray, " runs"]]) -> Aggregate:
    """The runs are resampled within each task. The first row is the sample itself."""
    rng = np.random.default_rng(0)
    draws = [np.vstack([runs, rng.choice(runs, (_RESAMPLES, len(runs)))]) for runs in tasks]
    iqm = interquartile_mean(np.hstack(draws))
    mean = np.mean([runs.mean(axis=1) for runs in draws], axis=0)
    # Resampling understates the spread of few runs, and one task may hold all of that spread.
    freedom = min(map(len, tasks)) - 1 or np.nan
    gain = np.sqrt(1 + 1 / freedom)
    estimates = (student_interval(own[0], gain * own[1:].std(), freedom) for own in (iqm, mean))
    return Aggregate(name, len(tasks), sum(map(len, tasks)), *estimates)

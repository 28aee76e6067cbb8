"""The chance that a run of one setting earns more than a run of another."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxpoac.report.labels import divide_keys, label
from jaxpoac.report.summaries import IntervalEstimate, PointSummary, best_points, share

MOST_COMPARED = 12


class Comparison(NamedTuple):
    task: str
    first: str
    second: str
    chance: IntervalEstimate
    """That the first beats the second. A tie counts a half, and a failed run loses."""


def comparisons(points: Sequence[PointSummary], axes: Sequence[str]) -> list[Comparison]:
    """Each pair of a task's best settings, and then its mean over the tasks that share it."""
    of_task, of_way = divide_keys([point.names for point in points], axes)
    tasks = defaultdict(list)
    pairs: dict[tuple[str, str], dict[str, tuple[float, int]]] = defaultdict(dict)
    for point in points:
        tasks[label(point.names, of_task)].append(point)
    for task, own in tasks.items():
        runs = {
            label(point.names, of_way): np.append(point.finals, [-np.inf] * point.failed)
            for point in best_points(own, MOST_COMPARED)
        }
        for names in itertools.combinations(sorted(runs), 2):
            first, second = map(runs.__getitem__, names)
            wins = np.mean(first[:, None] > second) + np.mean(first[:, None] == second) / 2
            pairs[names][task] = wins, min(len(first), len(second))
    found = [
        _compared(task, names, [by[task]])
        for task in tasks
        for names, by in pairs.items()
        if task in by
    ]
    return found + [
        _compared(f"Mean of {len(by)} tasks", names, [*by.values()])
        for names, by in pairs.items()
        if len(by) > 1
    ]


def _compared(task: str, names: tuple[str, str], chances: list[tuple[float, int]]) -> Comparison:
    """Such a chance varies no more than a share of the smaller number of runs would."""
    wins, runs = np.transpose(chances)
    chance, trials = float(wins.mean()), len(runs) * int(runs.min())
    first, second = names if chance >= 0.5 else names[::-1]
    return Comparison(task, first, second, share(max(chance, 1 - chance) * trials, trials))

"""Statistics over the seeds of each point of a sweep. Intervals are at 95%."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # loads scipy.stats on first use, which keeps it out of the commands' start
from jaxtyping import Float

from jaxpoac.formats.runs.sweep_folders import DIAGNOSTICS, Row, SavedSweep
from jaxpoac.report.labels import PATH_KEYS, short_names
from jaxpoac.runs.outcomes import status_of

GAP_CLOSED = 0.9
# Exact values of float32 policies miss round numbers by about this much.
_ROUNDING = 1e-6
_MOST_POINTS = 60


class IntervalEstimate(NamedTuple):
    """Numbers, or arrays with one entry per span of rounds. NaN where there is no data."""

    centre: Any
    low: Any
    high: Any


class PointSummary(NamedTuple):
    settings: dict[str, Any]
    runs: int
    failed: int
    """Runs stopped by their environment, or with no value. They count only against `success`."""
    mean: float
    iqm: IntervalEstimate
    success: IntervalEstimate
    steps: Float[np.ndarray, " spans"]
    """Where each span of rounds ends. A long run's rounds are averaged in spans."""
    returns: IntervalEstimate
    """Of the policies played, exploration included."""
    survivors: IntervalEstimate
    """The median and quartiles."""
    pairs: int | None
    value_steps: Float[np.ndarray, " marks"]
    values: IntervalEstimate
    """Of the policy that would have been returned after so many steps, where that was taken."""
    names: dict[str, Any]
    """The settings, with short names for paths."""
    planned: int
    finals: Float[np.ndarray, " runs"]
    """The value of each run that did not fail."""
    final: IntervalEstimate
    """Their mean."""
    uniform: float
    reference: float
    diagnostics: dict[str, IntervalEstimate]
    """By span, for the learners that record them."""


def summarise(sweep: SavedSweep, target: float | None = None) -> list[PointSummary]:
    by_point = defaultdict(list)
    for row in sweep.rows:
        by_point[row["point"]].append(row)
    points = sweep.manifest["points"]
    short = {
        key: short_names(
            {own["settings"][key] for own in points.values() if key in own["settings"]}
        )
        for key in PATH_KEYS
    }
    return [_summary(sweep, points[name], rows, target, short) for name, rows in by_point.items()]


def interquartile_mean(values: Float[np.ndarray, "*batch N"]) -> Float[np.ndarray, "*batch"]:
    """The mean without the lowest and highest quarters, each rounded down."""
    return scipy.stats.trim_mean(values, 0.25, axis=-1)


def student_interval(centre: Any, error: Any, freedom: Any) -> IntervalEstimate:
    """A bootstrap of a few seeds could reach no further than the least and the most of them."""
    reach = scipy.stats.t.ppf(0.975, freedom) * error
    return IntervalEstimate(centre, centre - reach, centre + reach)


def iqm_interval(values: Float[np.ndarray, " N"]) -> IntervalEstimate:
    """With Yuen's error, from the spread of the values once the outer ones are moved in."""
    if len(values) < 2:
        return IntervalEstimate(values[0] if len(values) else np.nan, np.nan, np.nan)
    middle = np.sort(values)[len(values) // 4 : len(values) - len(values) // 4]
    squares, count = len(values) * values.clip(middle[0], middle[-1]).var(), len(middle)
    return student_interval(middle.mean(), np.sqrt(squares / count / (count - 1)), count - 1)


def mean_interval(curves: Float[np.ndarray, "N rounds"]) -> IntervalEstimate:
    """A run that stopped early is absent from the later rounds. One run gives no interval."""
    present = np.isfinite(curves)
    count = present.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = curves.sum(axis=0, where=present) / count
        squares = ((curves - mean) ** 2).sum(axis=0, where=present)
        return student_interval(mean, np.sqrt(squares / count / (count - 1)), count - 1)


def share(successes: float, trials: int) -> IntervalEstimate:
    """With Wilson's interval: a bootstrap would call 10 of 10 a certainty."""
    rate, prior = successes / trials, scipy.stats.norm.ppf(0.975) ** 2 / trials
    reach = np.sqrt(prior * rate * (1 - rate) + prior**2 / 4)
    ends = (rate + prior / 2 + np.array([-reach, reach])) / (1 + prior)
    return IntervalEstimate(rate, *np.round(ends, 12).clip(0, 1) + 0.0)


def best_points(points: Sequence[PointSummary], most: int) -> list[PointSummary]:
    ranked = np.argsort([-point.iqm.centre for point in points], kind="stable")
    return [points[index] for index in sorted(ranked[:most])]


def _summary(
    sweep: SavedSweep,
    point: dict[str, Any],
    rows: list[Row],
    target: float | None,
    short: dict[str, dict[str, str]],
) -> PointSummary:
    sound = [
        row
        for row in rows
        if not status_of(row["status"]).environment_fault and np.isfinite(row["value"])
    ]
    values = np.array([row["value"] for row in sound])
    goals = np.array([_goal(row) if target is None else target for row in sound])
    successes = int((values >= goals - _ROUNDING * np.abs(goals)).sum())

    def curves(name: str) -> Float[np.ndarray, "N rounds"]:
        # The later rounds measure rival candidates, which is no part of a learning curve.
        learning = slice(point.get("learning_rows", point["learning_rounds"]))
        return np.array([sweep.curves[row["run"]][name][learning] for row in rows], float)

    survivors, returns = curves("survivors"), curves("measured_return")
    spans = np.array_split(np.arange(returns.shape[1]), min(returns.shape[1], _MOST_POINTS))
    ends = [span[-1] for span in spans]

    def by_span(rounds: Float[np.ndarray, "N rounds"]) -> IntervalEstimate:
        means = [np.ma.masked_invalid(rounds[:, span]).mean(axis=1) for span in spans]
        by_run = np.ma.stack(means, axis=1).filled(np.nan)
        stopped = (status_of(row["status"]).environment_fault for row in rows)
        return mean_interval(np.array([*map(_bridged, by_run, stopped)]))

    recorded = [name for name in DIAGNOSTICS if all(name in sweep.curves[r["run"]] for r in rows)]
    marks = np.isfinite(stopped := curves("policy_value")).any(axis=0)
    # An empty set stops the search, and stays empty.
    survivors[np.maximum.accumulate(survivors == 0, axis=1)] = 0
    return PointSummary(
        point["settings"],
        runs=len(rows),
        failed=len(rows) - len(sound),
        mean=values.mean() if sound else np.nan,
        iqm=iqm_interval(values),
        success=share(successes, len(rows))
        if np.isfinite(goals).all()
        else IntervalEstimate(*[np.nan] * 3),
        steps=curves("env_steps").max(axis=0)[ends],
        returns=by_span(returns),
        value_steps=curves("env_steps").max(axis=0)[marks],
        values=mean_interval(stopped[:, marks]),
        survivors=IntervalEstimate(*_percentiles(survivors[:, ends], (50, 25, 75))),
        pairs=point["pairs"],
        names={
            key: short[key][own] if key in short else own for key, own in point["settings"].items()
        },
        planned=len({*sweep.manifest["seeds"], *(row["seed"] for row in rows)}),
        finals=values,
        final=IntervalEstimate(*np.ravel(mean_interval(values[:, None]))),
        uniform=np.mean([row["uniform_value"] for row in rows]),
        reference=np.mean([row["reference_value"] for row in rows]),
        diagnostics={name: by_span(curves(name)) for name in recorded},
    )


def _bridged(curve: Float[np.ndarray, " spans"], stopped: bool) -> Float[np.ndarray, " spans"]:
    """A span in which no episode ended has no figure, and takes one from its neighbours."""
    if not len(known := np.flatnonzero(np.isfinite(curve))):
        return curve
    return np.interp(range(len(curve)), known, curve[known], np.nan, np.nan if stopped else None)


def _goal(row: Row) -> float:
    return row["uniform_value"] + GAP_CLOSED * (row["reference_value"] - row["uniform_value"])


def _percentiles(samples: Float[np.ndarray, "N rounds"], levels: tuple[float, ...]) -> np.ndarray:
    found = np.full((len(levels), samples.shape[1]), np.nan)
    if (some := np.isfinite(samples).any(axis=0)).any():
        found[:, some] = np.nanpercentile(samples[:, some], levels, axis=0)
    return found

"""Statistics over the seeds of each point of a sweep. Intervals are at 95%."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import scipy  # loads scipy.stats on first use, which keeps it out of the commands' start
from jaxtyping import Float

from jaxpoac.formats.runs.sweep_folders import DIAGNOSTICS, Row, SavedSweep
from jaxpoac.report.labels import PATH_KEYS, short_names
from jaxpoac.runs.outcomes import status_of

GAP_CLOSED = 0.9
RESAMPLES, TAILS = 1000, (2.5, 97.5)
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


def bootstrapped_iqm(values: Float[np.ndarray, " N"]) -> IntervalEstimate:
    if not len(values):
        return IntervalEstimate(np.nan, np.nan, np.nan)
    rng = np.random.default_rng(0)
    resampled = interquartile_mean(rng.choice(values, (RESAMPLES, len(values))))
    return IntervalEstimate(interquartile_mean(values), *np.percentile(resampled, TAILS))


def bootstrapped_mean(curves: Float[np.ndarray, "N rounds"]) -> IntervalEstimate:
    """Whole runs are resampled. A run that stopped early is absent from the later rounds."""
    present, count = np.isfinite(curves), len(curves)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), weights])
    with np.errstate(invalid="ignore"):
        means = (weights @ np.where(present, curves, 0)) / (weights @ present)
    return IntervalEstimate(means[0], *_percentiles(means[1:], TAILS))


def share(successes: int, trials: int) -> IntervalEstimate:
    """With Wilson's interval: a bootstrap would call 10 of 10 a certainty."""
    wilson = scipy.stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return IntervalEstimate(successes / trials, *wilson)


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
        """A round in which no episode ended has no figure."""
        means = [np.ma.masked_invalid(rounds[:, span]).mean(axis=1) for span in spans]
        return bootstrapped_mean(np.ma.stack(means, axis=1).filled(np.nan))

    recorded = [name for name in DIAGNOSTICS if all(name in sweep.curves[r["run"]] for r in rows)]
    marks = np.isfinite(stopped := curves("policy_value")).any(axis=0)
    # An empty set stops the search, and stays empty.
    survivors[np.maximum.accumulate(survivors == 0, axis=1)] = 0
    return PointSummary(
        point["settings"],
        runs=len(rows),
        failed=len(rows) - len(sound),
        mean=values.mean() if sound else np.nan,
        iqm=bootstrapped_iqm(values),
        success=share(successes, len(rows))
        if np.isfinite(goals).all()
        else IntervalEstimate(*[np.nan] * 3),
        steps=curves("env_steps").max(axis=0)[ends],
        returns=by_span(returns),
        value_steps=curves("env_steps").max(axis=0)[marks],
        values=bootstrapped_mean(stopped[:, marks]),
        survivors=IntervalEstimate(*_percentiles(survivors[:, ends], (50, 25, 75))),
        pairs=point["pairs"],
        names={
            key: short[key][own] if key in short else own for key, own in point["settings"].items()
        },
        planned=len({*sweep.manifest["seeds"], *(row["seed"] for row in rows)}),
        finals=values,
        final=IntervalEstimate(
            *np.ravel(bootstrapped_mean(values[:, None] if sound else np.full((1, 1), np.nan)))
        ),
        uniform=np.mean([row["uniform_value"] for row in rows]),
        reference=np.mean([row["reference_value"] for row in rows]),
        diagnostics={name: by_span(curves(name)) for name in recorded},
    )


def _goal(row: Row) -> float:
    return row["uniform_value"] + GAP_CLOSED * (row["reference_value"] - row["uniform_value"])


def _percentiles(samples: Float[np.ndarray, "N rounds"], levels: tuple[float, ...]) -> np.ndarray:
    found = np.full((len(levels), samples.shape[1]), np.nan)
    if (some := np.isfinite(samples).any(axis=0)).any():
        found[:, some] = np.nanpercentile(samples[:, some], levels, axis=0)
    return found

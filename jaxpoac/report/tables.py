"""A report's statistics as rows of text, as CSV and as LaTeX."""

import math
from collections.abc import Sequence
from typing import Any

from jaxpoac.formats.files import FORMAT_VERSION
from jaxpoac.formats.runs.sweep_folders import csv_line
from jaxpoac.report.aggregates import Aggregate
from jaxpoac.report.comparisons import Comparison
from jaxpoac.report.labels import shown
from jaxpoac.report.summaries import IntervalEstimate, PointSummary

Grid = list[list[Any]]
"""A header, and then the rows."""

_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
)


def with_interval(estimate: IntervalEstimate, form: str) -> str:
    if math.isnan(estimate.centre):
        return shown(None)
    if math.isnan(estimate.low):
        return format(estimate.centre, form)
    return "{} [{}, {}]".format(*(format(number, form) for number in estimate))


def point_rows(points: Sequence[PointSummary], axes: Sequence[str]) -> Grid:
    header = [*axes, "Runs", "Failed", "Mean value", "Interquartile mean", "Success rate"]
    return [header] + [
        [
            *(point.names.get(key) for key in axes),
            point.runs if point.runs >= point.planned else f"{point.runs:,} of {point.planned:,}",
            point.failed,
            with_interval(point.final, ".4g"),
            with_interval(point.iqm, ".4g"),
            with_interval(point.success, ".0%"),
        ]
        for point in points
    ]


def aggregate_rows(aggregates: Sequence[Aggregate]) -> Grid:
    return [["Learner", "Tasks", "Runs", "Interquartile mean score", "Mean score"]] + [
        [name, tasks, runs, with_interval(iqm, ".3f"), with_interval(mean, ".3f")]
        for name, tasks, runs, iqm, mean in aggregates
    ]


def comparison_rows(comparisons: Sequence[Comparison]) -> Grid:
    header = ["Task", "First", "Second", "Chance that the first is better"]
    return [header] + [[*own[:3], with_interval(own.chance, ".0%")] for own in comparisons]


def comparisons_csv(comparisons: Sequence[Comparison]) -> bytes:
    rows = [[*own[:3], *map(float, own.chance)] for own in comparisons]
    return _csv(["task", "first", "second", *_ends("chance")], rows)


def points_csv(points: Sequence[PointSummary], axes: Sequence[str]) -> bytes:
    header = [*axes, "runs", "planned", "failed", *_ends("mean", "iqm", "success")]
    rows = [
        [
            *(point.settings.get(key) for key in axes),
            *(point.runs, point.planned, point.failed),
            *map(float, (*point.final, *point.iqm, *point.success, point.uniform, point.reference)),
        ]
        for point in points
    ]
    return _csv([*header, "uniform_value", "reference_value"], rows)


def aggregates_csv(aggregates: Sequence[Aggregate]) -> bytes:
    rows = [[*own[:3], *map(float, (*own.iqm, *own.mean))] for own in aggregates]
    return _csv(["learner", "tasks", "runs", *_ends("iqm", "mean")], rows)


def latex(grid: Grid, warning: str) -> bytes:
    """A `tabular` for the package booktabs."""
    # The braces keep a leading bracket or star from being read as part of the row before.
    header, *rows = (
        " & ".join(f"{{{shown(cell).translate(_LATEX)}}}" for cell in row) + r" \\" for row in grid
    )
    columns = len(grid[0])
    lines = [
        f"% jaxpoac report, format version {FORMAT_VERSION}. Needs \\usepackage{{booktabs}}.",
        rf"\begin{{tabular}}{{{'l' * columns}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        *([rf"\multicolumn{{{columns}}}{{l}}{{\textbf{{{warning}}}}} \\"] if warning else []),
        "\\end{tabular}\n",
    ]
    return "\n".join(lines).encode()


def _ends(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", "_low", "_high")]


def _csv(header: list[str], rows: Grid) -> bytes:
    versioned: Grid = [[*header, "format_version"], *([*row, FORMAT_VERSION] for row in rows)]
    return b"".join(map(csv_line, versioned))

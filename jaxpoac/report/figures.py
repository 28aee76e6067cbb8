"""The figures of a report, as Matplotlib figures with captions."""

import functools
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxpoac.core.extras import require
from jaxpoac.core.settings import NETWORK_METHODS
from jaxpoac.report.aggregates import Aggregate
from jaxpoac.report.labels import divide_keys, label, shown
from jaxpoac.report.summaries import IntervalEstimate, PointSummary, best_points

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
_GREY = "#555555"
_MOST_PANELS, _MOST_ROWS, _MOST_LABELLED_CELLS, _MOST_TICKS = 12, 40, 150, 16
STYLE = {
    # Names are users' text, never formulas.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # Publishers refuse the default, Type 3 fonts.
    "pdf.fonttype": 42,
}

Points = Sequence[PointSummary]


class Picture(NamedTuple):
    name: str
    caption: str
    figure: Any


def pictures(
    points: Points,
    axes: Sequence[str],
    aggregates: Sequence[Aggregate] = (),
    references: Mapping[str, float] | None = None,
) -> Iterator[Picture]:
    """Draw and save these under `STYLE`. `axes` are the keys that vary between the points."""
    figure, omitted = _panels(
        points, axes, _draw_returns, functools.partial(_mark_values, references or {})
    )
    yield Picture(
        "curves",
        "The mean value of the policy that would have been returned after so many steps, with a "
        "95% interval over seeds. A dot marks that of the policies that were returned, "
        f"which the last steps serve to choose.{_played_note(points)}{omitted}",
        figure,
    )
    best = best_points(points, _MOST_ROWS)
    yield Picture(
        "values",
        "The interquartile mean of the returned policies' values, with a 95% interval, "
        f"and the share of runs that succeeded, with Wilson's.{_omission(best, points)}",
        _values(best, axes),
    )
    if aggregates:
        yield Picture(
            "aggregate",
            f"Scores across {aggregates[0].tasks} tasks, where 0 is the uniform policy's value "
            "and 1 the best known. The 95% intervals resample the runs within each task.",
            _intervals(
                [own.name for own in aggregates[:_MOST_ROWS]],
                {
                    "Score (interquartile mean)": [own.iqm for own in aggregates[:_MOST_ROWS]],
                    "Score (mean)": [own.mean for own in aggregates[:_MOST_ROWS]],
                },
            ),
        )
    if len(axes) == 2:
        caption = "The interquartile mean of the returned policies' values."
        yield Picture("heat-map", caption, _heat_map(points, *axes))
    if trained := best_points([point for point in points if point.diagnostics], len(_COLOURS)):
        caption = "Each round's diagnostics: the mean over seeds, with a 95% interval."
        omitted = _omission(trained, [point for point in points if point.diagnostics])
        yield Picture("diagnostics", caption + omitted, _diagnostics(trained, axes))
    if finite := [point for point in points if np.isfinite(point.survivors.centre).any()]:
        figure, omitted = _panels(finite, axes, _draw_survivors)
        caption = (
            "Policy-critic pairs, or a chain's triples, not yet ruled out: the median and "
            "quartiles over seeds."
        )
        yield Picture("feasible-set", caption + omitted, figure)


def _shows_play(point: PointSummary) -> bool:
    """A network learner records the returns of the policy that it would return."""
    return not len(point.value_steps) and point.settings.get("method") not in NETWORK_METHODS


def _played_note(points: Points) -> str:
    note = " A dashed line has no such values, and shows the returns of play, exploration included."
    return note * any(map(_shows_play, points))


def _figure(width: float, height: float) -> Any:
    return require("matplotlib.figure", "plots").Figure((width, height), layout="constrained")


def _omission(drawn: Points, points: Points) -> str:
    if len(drawn) == len(points):
        return ""
    return f" Only {len(drawn)} of the {len(points)} settings fit; the table has them all."


def _panels(
    points: Points,
    axes: Sequence[str],
    draw: Callable[..., None],
    mark: Callable[..., dict[str, Any]] = lambda *_: {},
) -> tuple[Any, str]:
    """A panel for each task and budget, and in it a line for each way of learning."""
    of_task, of_line = divide_keys([point.names for point in points], axes, ["steps"])
    tasks = defaultdict(list)
    for point in points:
        tasks[label(point.names, of_task)].append(point)
    panels = {
        title: best_points(tasks[title], len(_COLOURS)) for title in list(tasks)[:_MOST_PANELS]
    }
    drawn = [point for lines in panels.values() for point in lines]
    names = list(dict.fromkeys(label(point.names, of_line) for point in drawn))
    # A line keeps its colour across panels, under one legend, while there are enough colours.
    colours = dict(zip(names, _COLOURS, strict=False)) if len(names) <= len(_COLOURS) else {}

    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = _figure(max(3.5 * columns, 6), 2.7 * rows + 0.8)
    handles: dict[str, Any] = {}
    marks: dict[str, Any] = {}
    for index, (title, lines) in enumerate(panels.items()):
        panel = figure.add_subplot(rows, columns, index + 1)
        labels = [label(point.names, of_line) for point in lines]
        for point, name, spare in zip(lines, labels, _COLOURS, strict=False):
            draw(panel, point, colours.get(name, spare))
        handles |= dict(zip(labels, panel.lines, strict=True))
        own_lines = list(panel.lines)
        marks |= mark(panel, lines)
        panel.set(title=_wrapped(title, 44), xlabel="Environment steps", xlim=(0, None))
        panel.xaxis.set_major_formatter(require("matplotlib.ticker", "plots").EngFormatter(sep=""))
        panel.locator_params("x", nbins=5)
        panel.grid(alpha=0.25)
        if not colours:
            panel.legend(own_lines, labels, fontsize=7)
    if handles := (handles if colours and of_line else {}) | marks:
        across = max(int(12 * figure.get_figwidth()) // (max(map(len, handles)) + 6), 1)
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=across)
    return figure, _omission(drawn, points)


def _diagnostics(points: Points, axes: Sequence[str]) -> Any:
    figure = _figure(11, 5.2 + 0.16 * len(points))
    for panel, name in zip(figure.subplots(2, 4).flat, points[0].diagnostics, strict=True):
        for point, colour in zip(points, _COLOURS, strict=False):
            _band(panel, point.steps, point.diagnostics[name], colour)
        panel.set(title=name, xlabel="Environment steps", xlim=(0, None))
        panel.xaxis.set_major_formatter(require("matplotlib.ticker", "plots").EngFormatter(sep=""))
        panel.locator_params("x", nbins=4)
        panel.grid(alpha=0.25)
    names = [label(point.names, axes or ["env"]) for point in points]
    figure.legend(figure.axes[0].lines, names, loc="outside lower center")
    return figure


def _band(panel: Any, steps: np.ndarray, estimate: IntervalEstimate, colour: str) -> None:
    panel.plot(steps, estimate.centre, color=colour, linewidth=1.3)
    panel.fill_between(steps, estimate.low, estimate.high, color=colour, alpha=0.18, linewidth=0)


def _draw_returns(panel: Any, point: PointSummary, colour: str) -> None:
    if len(point.value_steps):
        _band(panel, point.value_steps, point.values, colour)
    else:
        _band(panel, point.steps, point.returns, colour)
        panel.lines[-1].set_linestyle("--" if _shows_play(point) else "-")
    steps, (mean, low, high) = point.settings["steps"], point.final
    panel.scatter(steps, mean, s=18, color=colour, zorder=3)
    panel.vlines(steps, low, high, color=colour, linewidth=1.3, zorder=3)
    panel.set_ylabel("Value")


def _mark_values(references: Mapping[str, float], panel: Any, points: Points) -> dict[str, Any]:
    """Lines for the user's, the uniform and the best known values. Gives the legend's entries."""
    line = require("matplotlib.lines", "plots").Line2D
    marks = {
        "Returned policy, with its interval": line([], [], color=_GREY, marker="o", ms=4, ls="")
    }
    uniform, best = points[0].uniform, np.fmax.reduce([point.reference for point in points])
    if np.isfinite(best):
        marks["Best known value"] = panel.axhline(best, color=_GREY, lw=0.9, ls="-.", zorder=1)
    for dots, (name, value) in enumerate(references.items()):
        dashes = (0, (9, 2, *(1, 2) * dots))
        marks[f"{shown(name)}: {value:g}"] = panel.axhline(value, color="black", lw=1.1, ls=dashes)
    low, high = panel.get_ylim()
    if uniform >= low - 4 * (high - low):
        marks["Uniform policy"] = panel.axhline(uniform, color=_GREY, lw=0.9, ls=":", zorder=1)
    elif np.isfinite(uniform):
        # Its line would flatten the curves.
        note = f"Uniform policy: {uniform:.4g}, below"
        panel.text(0.98, 0.02, note, ha="right", color=_GREY, size=7, transform=panel.transAxes)
    return marks


def _wrapped(text: str, width: int) -> str:
    """Lines break at spaces and after commas, never within a name."""
    return textwrap.fill(
        re.sub(r",(?=\S)", ", ", text), width, break_long_words=False, break_on_hyphens=False
    )


def _draw_survivors(panel: Any, point: PointSummary, colour: str) -> None:
    # Before any step, every pair is feasible.
    counts = IntervalEstimate(
        *(np.append(point.pairs or np.nan, curve) for curve in point.survivors)
    )
    _band(panel, np.append(0, point.steps), counts, colour)
    if panel.dataLim.ymax > 100 * max(panel.dataLim.ymin, 1):
        panel.set_yscale("symlog", linthresh=1, linscale=0.4)
    panel.yaxis.set_major_formatter("{x:,.0f}")
    panel.set_ylim(0, 1.1 * max(panel.dataLim.ymax, 1))
    kind = "triples" if point.settings.get("search") == "chain" else "pairs"
    mixed = panel.get_ylabel() not in ("", f"Feasible {kind}")
    panel.set_ylabel("Feasible pairs or triples" if mixed else f"Feasible {kind}")


def _values(points: Points, axes: Sequence[str]) -> Any:
    columns = {
        "Value (interquartile mean)": [point.iqm for point in points],
        "Success rate": [point.success for point in points],
    }
    figure = _intervals([label(point.names, axes or ["env"]) for point in points], columns)
    figure.axes[1].set_xlim(-0.03, 1.03)
    figure.axes[1].xaxis.set_major_formatter("{x:.0%}")
    return figure


def _intervals(names: list[str], columns: dict[str, list[IntervalEstimate]]) -> Any:
    names = [_wrapped(name, 60) for name in names]
    lines = max(name.count("\n") for name in names) + 1
    figure = _figure(9, 0.9 + (0.12 + 0.15 * lines) * len(names))
    panels, places = figure.subplots(1, len(columns), sharey=True), np.arange(len(names))
    for panel, (title, estimates) in zip(panels, columns.items(), strict=True):
        centre, low, high = np.array(estimates).T
        panel.hlines(places, low, high, color=_COLOURS[0], alpha=0.4, linewidth=5)
        panel.plot(centre, places, "o", color=_COLOURS[0], markersize=4)
        panel.set_xlabel(title)
        panel.grid(alpha=0.25)
    panels[0].set_yticks(places, names)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    return figure


def _heat_map(points: Points, down: str, across: str) -> Any:
    rows, columns = (
        list(dict.fromkeys(point.names.get(key) for point in points)) for key in (down, across)
    )
    cells = np.full((len(rows), len(columns)), np.nan)
    for point in points:
        place = rows.index(point.names.get(down)), columns.index(point.names.get(across))
        cells[place] = point.iqm.centre
    figure = _figure(min(4.5 + 0.6 * len(columns), 10), min(2 + 0.4 * len(rows), 8))
    panel = figure.subplots()
    image = panel.imshow(cells, aspect="auto", cmap="viridis")
    figure.colorbar(image, label="Value (interquartile mean)")
    for axis, key, choices in ((panel.yaxis, down, rows), (panel.xaxis, across, columns)):
        ticks = range(0, len(choices), math.ceil(len(choices) / _MOST_TICKS))
        axis.set_ticks(ticks, [_wrapped(shown(choices[tick]), 20) for tick in ticks])
        axis.set_label_text(key)
    for row, column in np.argwhere(np.isfinite(cells) & (cells.size <= _MOST_LABELLED_CELLS)):
        ink = "black" if image.norm(cells[row, column]) > 0.55 else "white"
        panel.text(column, row, f"{cells[row, column]:.3g}", ha="center", va="center", color=ink)
    return figure

"""Learning curves against steps and against seconds."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from benchmarks.comparison import plan
from benchmarks.comparison.report import Summary

_TASKS_PER_ROW = 2
_GREY = "0.55"


def curve_seconds(curve: dict[str, list[float]], timing: dict[str, float]) -> np.ndarray:
    """When each point is reached: after compiling, with the timed run spread evenly over rounds."""
    return timing["compile_seconds"] + timing["run_seconds"] * np.array(curve["share_of_rounds"])


def draw(summary: Summary, path: Path) -> None:
    tasks = summary["tasks"].values()
    rows = math.ceil(len(tasks) / _TASKS_PER_ROW)
    figure = Figure(figsize=(10, 0.7 + 2.05 * rows), layout="constrained")
    panels = figure.add_gridspec(rows, _TASKS_PER_ROW, wspace=0.12, hspace=0.06)
    for index, task in enumerate(tasks):
        pair = panels[index].subgridspec(1, 2)
        by_steps = figure.add_subplot(pair[0])
        _draw_task(task, by_steps, figure.add_subplot(pair[1], sharey=by_steps))

    key = [Line2D([], [], color=m.colour, lw=2.5, label=m.title) for m in plan.METHODS.values()]
    key.append(Line2D([], [], color=_GREY, marker="o", ls="", label="returned policy"))
    key.append(Line2D([], [], color=_GREY, ls=":", label="best known at M"))
    figure.legend(
        handles=key,
        loc="outside upper center",
        ncols=len(key),
        frameon=False,
        columnspacing=1,
        handlelength=1.3,
        handletextpad=0.5,
    )
    figure.supxlabel(
        "Lines: return of training episodes, exploration included. "
        f"Bands and bars: lowest to highest of {summary['seeds']} seeds.",
        fontsize="medium",
        color="0.3",
    )
    metadata = {"Comment": f"format_version {summary['format_version']}"}
    figure.savefig(path, dpi=100, metadata=metadata)


def _draw_task(task: dict[str, Any], by_steps: Axes, by_seconds: Axes) -> None:
    # Drawn last to first, so that the first method lies on top.
    for place, method in reversed(list(enumerate(plan.METHODS))):
        if result := task["methods"].get(method):
            curves, colour = result["curves"], plan.METHODS[method].colour
            steps = np.mean([curve["steps"] for curve in curves], axis=0)
            # Returned policies stand side by side past the budget, so that ties stay visible.
            _draw_method(by_steps, result, steps, task["steps"] * (1.06 + 0.055 * place), colour)
            if result["timing"]:
                seconds = curve_seconds(curves[0], result["timing"])
                _draw_method(by_seconds, result, seconds, seconds[-1], colour)

    best, uniform = task["reference_value"], task["uniform_value"]
    values = [value for result in task["methods"].values() for value in result["values"]]
    # Where acting at random is ruinous, a scale that showed it would hide every difference.
    low, high = min(max(uniform, best - 4 * abs(best)), *values), max(best, *values)
    by_steps.set_ylim(low - 0.07 * (high - low), high + 0.1 * (high - low))
    by_steps.set_title(f"{task['title']}, M={task['memory']}", loc="left", fontweight="bold")
    by_steps.set(xlabel="steps", ylabel="return", xticks=np.linspace(0, task["steps"], 3))
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_seconds.tick_params(labelleft=False)
    by_seconds.set_xlabel("seconds, with compilation")
    for axes in (by_steps, by_seconds):
        axes.axhline(best, color=_GREY, ls=":", lw=1, zorder=0)
        axes.set_xlim(left=0)
        axes.spines[["top", "right"]].set_visible(False)


def _draw_method(
    axes: Axes, result: dict[str, Any], positions: np.ndarray, end: float, colour: str
) -> None:
    returns, values = np.array([curve["return"] for curve in result["curves"]]), result["values"]
    axes.fill_between(positions, returns.min(0), returns.max(0), color=colour, alpha=0.2, lw=0)
    axes.plot(positions, returns.mean(0), color=colour, lw=1.5)
    axes.vlines(end, min(values), max(values), color=colour, lw=1.2)
    axes.plot(end, np.mean(values), "o", color=colour, markersize=6, markeredgecolor="white")

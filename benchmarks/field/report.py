"""The table and the picture, from the records of runs."""

import itertools
import json
from pathlib import Path

import numpy as np

_LABELS = {"defaults": "Actor-critic", "ppo": "Our PPO, at pobax's settings"}
_TITLES = {"t-maze": "T-maze 10", "rocksample": "RockSample(11,11)", "battleship": "Battleship 10"}
_PUBLISHED = {"t-maze": (3.46, 2.80), "rocksample": (12.7, 12.7), "battleship": (19.4, 12.1)}
"""The best of pobax's three learners, and its PPO, read off the curves in its repository."""


def read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def table(records: list[dict], tasks: list[str]) -> str:
    rows = [["Task", "Variant", "Mean (each seed)"], ["---"] * 3]
    for task, variant in itertools.product(tasks, dict.fromkeys(run["variant"] for run in records)):
        if runs := _runs(records, task, variant):
            rows.append([task, variant, _values(runs)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(records: list[dict], path: Path) -> None:
    """Every seed that the table counts."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(10, 3.1), layout="constrained")
    for axes, (task, title) in zip(figure.subplots(1, 3), _TITLES.items(), strict=True):
        for variant, colour in (("defaults", "#0072b2"), ("ppo", "#d55e00")):
            for index, run in enumerate(_runs(records, task, variant)):
                steps, returns = np.array(run["curve"]).T
                label = None if index else _LABELS[variant]
                axes.plot(steps, returns, color=colour, linewidth=1, alpha=0.7, label=label)
                axes.plot(1.04 * steps[-1], run["value"], "o", c=colour, ms=4)
        best, usual = _PUBLISHED[task]
        axes.axhline(best, c="black", ls="--", lw=1, label="Best published")
        axes.axhline(usual, c="#d55e00", ls=":", lw=1, label="Published PPO")
        axes.set(title=title, xlabel="Environment steps", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    first = figure.axes[0]
    first.set_ylabel("Return")
    first.plot([], [], "o", c="grey", ms=4, label="The policy returned")
    figure.legend(
        *first.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=130)


def _runs(records: list[dict], task: str, variant: str) -> list[dict]:
    return [run for run in records if (run["task"], run["variant"]) == (task, variant)]


def _values(runs: list[dict]) -> str:
    values = [run["value"] for run in sorted(runs, key=lambda run: run["seed"])]
    each = ", ".join(f"{value:.3g}" for value in values)
    return f"{np.mean(values):.3g} ({each})" if len(values) > 1 else each

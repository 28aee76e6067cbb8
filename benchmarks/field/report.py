"""The tables and the picture, from the records of runs."""

import json
from pathlib import Path

import numpy as np

_LABELS = {
    "defaults": "Actor-critic",
    "no-traces": "No traces",
    "no-optimism": "No optimism",
    "ppo": "Recurrent PPO",
}
_TITLES = {"t-maze": "T-maze 10", "rocksample": "RockSample(11,11)", "battleship": "Battleship 10"}
_PUBLISHED = {"t-maze": 2.8, "rocksample": 13, "battleship": 12}
"""Read from the figure in pobax's paper."""


def read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def tables(records: list[dict], tasks: list[str]) -> str:
    values = [["Task", *_LABELS.values()]]
    for task in tasks:
        values.append([task, *(_values(_runs(records, task, variant)) for variant in _LABELS)])
    times = [["Task", "PPO's score", "Its seconds", "Ours to reach it", "Share", "Less compiling"]]
    for task in _TITLES:
        if (theirs := _runs(records, task, "ppo")) and (ours := _runs(records, task, "defaults")):
            times.append([task, *_race(ours, theirs)])
    return "\n\n".join(
        "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
        for head, *rows in (values, times)
    )


def seconds_to_reach(curve: list[list[float]], score: float) -> float:
    """Until the curve is at `score` or above for three points in a row."""
    _, seconds, returns = np.array(curve).T
    held = np.lib.stride_tricks.sliding_window_view(returns >= score, 3).all(axis=1)
    return float(seconds[held.argmax()]) if held.any() else np.inf


def draw(records: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.1), layout="constrained")
    for axes, (task, title) in zip(figure.subplots(1, 3), _TITLES.items(), strict=True):
        for variant, colour in (("defaults", "#0072b2"), ("ppo", "#d55e00")):
            for index, run in enumerate(_runs(records, task, variant)):
                _, seconds, returns = np.array(run["curve"]).T
                label = None if index else _LABELS[variant]
                seconds, ended = (
                    seconds - run["compile_seconds"],
                    run["seconds"] - run["compile_seconds"],
                )
                axes.plot(seconds, returns, color=colour, linewidth=1, alpha=0.7, label=label)
                axes.plot(ended, run["value"], "o" if run["finished"] else "x", c=colour)
        axes.axhline(
            _PUBLISHED[task], c="#d55e00", ls="--", lw=1, label="Its published final score"
        )
        axes.set(title=title, xlabel="Seconds on one core, after compiling", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    first = figure.axes[0]
    first.set_ylabel("Return")
    first.plot([], [], "o", c="grey", label="The policy returned")
    if not all(run["finished"] for run in records):
        first.plot([], [], "x", c="grey", label="Stopped early")
    figure.legend(
        *first.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=130)


def _runs(records: list[dict], task: str, variant: str) -> list[dict]:
    return [run for run in records if (run["task"], run["variant"]) == (task, variant)]


def _values(runs: list[dict]) -> str:
    if not runs:
        return ""
    values = [run["value"] for run in runs]
    notes = [f"{len(runs)} seeds, least {min(values):.3g}" if len(runs) > 1 else "1 seed"]
    notes += [f"stopped at {run['curve'][-1][0]:,} steps" for run in runs if not run["finished"]]
    return f"{np.mean(values):.3g} ({'; '.join(notes)})"


def _race(ours: list[dict], theirs: list[dict]) -> list[str]:
    def mean(runs: list[dict], key: str) -> float:
        return float(np.mean([run[key] for run in runs]))

    score, seconds = mean(theirs, "value"), mean(theirs, "seconds")
    # The first run compiles. Each run is charged that time, although the others reuse its work.
    cold = [max(run["compile_seconds"] for run in runs) for runs in (ours, theirs)]
    own = np.mean([seconds_to_reach(run["curve"], score) - run["compile_seconds"] for run in ours])
    other = seconds - mean(theirs, "compile_seconds")
    share = (own + cold[0]) / (other + cold[1])
    figures = f"{other + cold[1]:.0f}", f"{own + cold[0]:.0f}", f"{share:.2f}", f"{own / other:.2f}"
    return [f"{score:.3g}", *figures]

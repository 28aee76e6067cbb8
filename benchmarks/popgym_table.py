"""A POPGym sweep beside the published scores: `python -m benchmarks.popgym_table DIR [PICTURE]`.

`DIR` is the folder of `benchmarks/popgym.toml`, finished or not.
"""

import re
import sys
from collections import defaultdict

import numpy as np

from jaxpoac.sweep import load_sweep

_LEVELS = ("Easy", "Medium", "Hard")
_BY_LEVEL = {
    "Autoencode": (0.53, 0.46, -0.45),
    "Battleship": (-0.23, None, None),
    "Concentration": (0.82, None, -0.83),
    "CountRecall": (0.509, -0.519, -0.470),
    "HigherLower": (0.529, 0.513, 0.509),
    "MineSweeper": (0.693, 0.018, None),
    "MultiarmedBandit": (0.631, 0.598, 0.574),
    "NoisyPositionOnlyCartPole": (0.995, 0.659, 0.404),
    "NoisyPositionOnlyPendulum": (0.894, None, None),
    "PositionOnlyCartPole": (1.0, 1.0, 1.0),
    "PositionOnlyPendulum": (0.913, None, None),
    "RepeatFirst": (1.0, 1.0, 0.969),
    "RepeatPrevious": (None, 0.79, 0.75),
}
PUBLISHED = {
    game + level: score
    for game, scores in _BY_LEVEL.items()
    for level, score in zip(_LEVELS, scores, strict=True)
    if score is not None
}
"""The best that was found, at any budget, and second-hand: from Table 3 of Morad et al. (2023), or
read off the plot on R2I's project page."""


def values_by_task(folder: str) -> dict[str, list[float]]:
    found = defaultdict(list)
    for row in load_sweep(folder).rows:
        found[re.findall(r"popgym-(\w+)-v0", row["env"])[0]].append(row["value"])
    return found


def table(values: dict[str, list[float]]) -> str:
    lines = ["| Task | Each seed | Best published |", "|---|---|---|"]
    for task, own in values.items():
        each = ", ".join(f"{value:.2f}" for value in own)
        lines.append(f"| {task} | {each} | {PUBLISHED.get(task, 'not found')} |")
    counted = [np.mean(own) for task, own in values.items() if "VelocityOnly" not in task]
    return "\n".join([*lines, f"\nThe mean of {len(counted)} tasks is {np.mean(counted):.3f}."])


def draw(values: dict[str, list[float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 1 + 0.22 * len(values)), layout="constrained")
    axes = figure.subplots()
    ours = [(value, place) for place, own in enumerate(values.values()) for value in own]
    axes.plot(*zip(*ours, strict=True), "o", c="#0072b2", label="jaxpoac, each seed")
    theirs = [PUBLISHED.get(task, np.nan) for task in values]
    axes.plot(theirs, range(len(values)), "x", c="#d55e00", label="Best published")
    axes.set_yticks(range(len(values)), list(values))
    axes.set(xlabel="Return", ylim=(len(values) - 0.5, -0.5))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    found = values_by_task(sys.argv[1])
    print(table(found))
    if sys.argv[2:]:
        draw(found, sys.argv[2])

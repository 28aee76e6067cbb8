"""Make the docs' tables and pictures from the records: `python -m benchmarks.field.pages`.

A page asks for a table with a line `<!-- table NAME -->` above it.
"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.field import popgym, records
from benchmarks.field.tables import POBAX, Scores, Table, tables

_DOCS = records.ROOT / "docs"
TABLE = re.compile(r"(<!-- table ([\w-]+) -->\n\n)(?:\|.*\n)*")
_BLUE, _ORANGE = "#0072b2", "#d55e00"
_TITLES = {"t-maze": "T-maze 10", "rocksample": "RockSample(11,11)", "battleship": "Battleship 10"}
_POBAX_PPO = {"t-maze": 2.80, "rocksample": 12.7, "battleship": 12.1}


def with_tables(page: str, made: dict[str, Table]) -> str:
    def markdown(match: re.Match) -> str:
        header, *rows = (f"| {' | '.join(row)} |\n" for row in made[match[2]])
        return "".join([match[1], header, "|---" * len(made[match[2]][0]), "|\n", *rows])

    return TABLE.sub(markdown, page)


def draw_field(scores: Scores, path: Path) -> None:
    figure = Figure(figsize=(10, 3.1), layout="constrained")
    for axes, (task, title) in zip(figure.subplots(1, 3), _TITLES.items(), strict=True):
        for label, colour, runs in (
            ("Actor-critic", _BLUE, scores.runs(task)),
            ("Our PPO, at pobax's settings", _ORANGE, scores.runs(task, "ppo", 1_000_000)),
        ):
            for index, run in enumerate(runs):
                steps, returns = np.array(run["curve"]).T
                axes.plot(steps, returns, c=colour, lw=1, alpha=0.7, label=None if index else label)
                axes.plot(1.04 * steps[-1], run["value"], "o", c=colour, ms=4)
        axes.axhline(POBAX[task], c="black", ls="--", lw=1, label="Best published")
        axes.axhline(_POBAX_PPO[task], c=_ORANGE, ls=":", lw=1, label="Published PPO")
        axes.set(title=title, xlabel="Environment steps", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    first = figure.axes[0]
    first.set_ylabel("Return")
    first.plot([], [], "o", c="grey", ms=4, label="The policy returned")
    lines = first.get_legend_handles_labels()
    figure.legend(*lines, loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=130)


def draw_popgym(scores: Scores, path: Path) -> None:
    """The games that the parts were built on come first, on a grey ground."""
    ours = scores.popgym()
    tasks = sorted(ours, key=lambda task: not task.startswith(popgym.BUILT_ON))
    figure = Figure(figsize=(7, 1 + 0.22 * len(tasks)), layout="constrained")
    axes, theirs = figure.subplots(), np.array([popgym.PUBLISHED[task] for task in tasks], float)
    axes.plot([ours[task] for task in tasks], tasks, "o", c=_BLUE, label="jaxpoac")
    axes.plot(theirs, tasks, "x", c=_ORANGE, label="Best published")
    axes.axhspan(-0.5, 3 * len(popgym.BUILT_ON) - 0.5, color="0.92", label="Built on these games")
    axes.set(xlabel="Return", ylim=(len(tasks) - 0.5, -0.5))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    published = Scores(records.read(records.PUBLISHED))
    made = tables(published)
    for page in _DOCS.rglob("*.md"):
        page.write_text(with_tables(page.read_text(encoding="utf-8"), made), encoding="utf-8")
    draw_field(published, _DOCS / "images" / "field.png")
    draw_popgym(published, _DOCS / "images" / "popgym.png")

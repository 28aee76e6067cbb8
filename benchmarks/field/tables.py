"""The docs' tables of scores, from the records. Each is a list of rows, the first its header."""

import numpy as np

from benchmarks.field import popgym, records
from benchmarks.field.invariance import BETS, CHANGES
from benchmarks.field.records import Record, Run
from benchmarks.field.skills import SKILLS
from benchmarks.field.tasks import INVARIANT, SUITES, TASKS
from benchmarks.field.variants import TUNED

Table = list[list[str]]

POBAX = {"t-maze": 3.46, "rocksample": 12.7, "rocksample-15": 13, "battleship": 19.4}
"""The best of pobax's three learners, read off the curves in its repository."""
_BOTH = {"Actor-critic": "defaults", "`ppo`": "ppo"}
_PLAIN_PPO = {"`ppo`": "ppo:memory=0,width=64", "rejax": "rejax"}
_WITHOUT_MEMORY = {
    "no-attention": ("RepeatPreviousMedium", "AutoencodeEasy", "reversal"),
    "no-records": ("BattleshipEasy", "ConcentrationEasy"),
    "no-counts": ("CountRecallMedium",),
}
_WITHOUT_EXPLORATION = {
    "no-bonus-for-steps": ("noisy-lock", "mountain-car"),
    "no-imitation": ("deep-sea-20", "key-to-door"),
    "no-replay": ("deep-sea-30", "key-to-door", "dark-room"),
    "fixed-shares": ("hadamard-lock-25", "mountain-car"),
    "no-probes": ("active-100", "key-to-door", "dark-room"),
    "no-optimist": ("heavy-noise", "heaven-hell", "tiger"),
    "no-forgiveness": ("rocksample", "tiger", "heaven-hell"),
    "no-rare-model": ("0.1%-penalty", "0.2%-prize", "inventory+lure"),
}
_RIVALS = {
    "`linear`": "provable",
    "No link regression": "no-links",
    "No bonus": "no-bonus",
    "No annealing": "no-annealing",
    "UCBVI": "tuned-ucbvi",
    "UCBVI, straying": "tuned-straying-ucbvi",
    "UCBVI, with probes": "tuned-probed-ucbvi",
    "PPO, with a GRU": "tuned-ppo",
    "rejax's PPO, on windows": "tuned-rejax",
}


class Scores:
    def __init__(self, found: dict[Run, Record]):
        self.found = found

    def runs(self, task: str, variant: str = "defaults", steps: int | None = None) -> list[Record]:
        """Of a tuned baseline, those of the setting with the best mean."""
        budget, settings = steps or TASKS[task].steps, TUNED.get(variant, [variant])
        tried = filter(None, (records.seeds_of(self.found, task, own, budget) for own in settings))
        return max(tried, key=lambda runs: np.mean([run["value"] for run in runs]), default=[])

    def values(self, task: str, variant: str = "defaults", steps: int | None = None) -> list[float]:
        return [run["value"] for run in self.runs(task, variant, steps)]

    def cell(self, task: str, variant: str = "defaults", steps: int | None = None) -> str:
        """The mean, and then each seed or, past five, their range."""
        if not (runs := self.runs(task, variant, steps)):
            return "Not run"
        values = [run["value"] for run in runs]
        if "mean_of" in runs[0]:
            # Only this summary of the seeds was kept, until a run of the first replaces it.
            return f"{_figure(values[0])} (least {_figure(runs[0]['least'])})"
        mean, shown = _figure(np.mean(values)), [_figure(value) for value in values]
        if len(set(shown)) == 1:
            return mean if len(values) == 1 else f"{mean} ×{len(values)}"
        if len(values) > 5:
            return f"{mean} ({_figure(min(values))} to {_figure(max(values))})"
        return f"{mean} ({', '.join(shown)})"

    def by_task(self, tasks: list[str], columns: dict[str, str]) -> Table:
        cells = {task: [self.cell(task, own) for own in columns.values()] for task in tasks}
        return [["Task", "Steps", *columns], *([f"`{t}`", _steps(t), *cells[t]] for t in tasks)]

    def by_variant(self, tasks: list[str], rows: dict[str, str], heading: str) -> Table:
        cells = {row: [self.cell(task, rows[row]) for task in tasks] for row in rows}
        header = [heading, "Variant", *(f"`{task}`, {_steps(task)}" for task in tasks)]
        return [header, *([row, f"`{rows[row]}`", *cells[row]] for row in rows)]

    def popgym(self) -> dict[str, float]:
        return {name: np.mean(self.values(f"popgym-{name}")) for name in popgym.HORIZONS}


def _figure(value: float) -> str:
    return f"{round(value, 3) + 0:.3g}"


def _steps(task: str) -> str:
    steps = TASKS[task].steps
    return f"{steps / 1e6:g}M" if steps >= 1e6 else f"{steps / 1e3:g}k"


def _beside(table: Table, heading: str, column: list) -> Table:
    return [[*row, str(cell)] for row, cell in zip(table, [heading, *column], strict=True)]


def _windows(scores: Scores, tasks: list[str]) -> Table:
    table = [["Task", "Steps", "Memory", "Value", "Best known"]]
    for task in tasks:
        variant = "disprovable" if task in ("decodable", "low-rank") else "provable"
        best = "".join(_figure(run["best_known"]) for run in scores.runs(task, variant)[:1])
        cells = _steps(task), str(TASKS[task].memory), scores.cell(task, variant), best
        table.append([f"`{task}`", *cells])
    return table


def _popgym_games(scores: Scores) -> Table:
    def cell(task: str) -> str:
        theirs = popgym.PUBLISHED[task]
        return f"{ours[task]:.3f}" + ("" if theirs is None else f" ({theirs:g})")

    ours = scores.popgym()
    rows = ([game, *(cell(game + level) for level in popgym.LEVELS)] for game in popgym.GAMES)
    return [["Game", *popgym.LEVELS], *rows]


def _popgym_means(scores: Scores) -> Table:
    ours = scores.popgym()
    shared = [task for task in ours if popgym.PUBLISHED[task] is not None]
    groups = {
        "All but VelocityOnlyCartpole": [task for task in ours if "VelocityOnly" not in task],
        "Published, of the seven games": [t for t in shared if t.startswith(popgym.BUILT_ON)],
        "Published, of the other games": [t for t in shared if not t.startswith(popgym.BUILT_ON)],
    }
    table = [["Tasks", "Count", "Our mean", "Our median", "Mean of the best published"]]
    for title, tasks in groups.items():
        own, theirs = [ours[task] for task in tasks], [popgym.PUBLISHED[task] for task in tasks]
        cells = f"{np.mean(own):.3f}", f"{np.median(own):.3f}"
        published = "" if None in theirs else f"{np.mean(theirs):.3f}"
        table.append([title, str(len(tasks)), *cells, published])
    return table


def _mixed_popgym(scores: Scores) -> Table:
    names = [task.removeprefix("mixed-") for task in SUITES["mixed-popgym"]]
    pairs = {name: (f"popgym-{name}", f"mixed-{name}") for name in names}
    table = [["Task", "Unmixed", "Mixed"], *([n, *map(scores.cell, pairs[n])] for n in names)]
    means = [[np.mean(scores.values(task)) for task in pair] for pair in pairs.values()]
    return [*table, ["Mean", *map(_figure, np.mean(means, axis=0))]]


def tables(scores: Scores) -> dict[str, Table]:
    def suite(name: str, columns: dict[str, str]) -> Table:
        return scores.by_task(list(SUITES[name]), columns)

    vectors, alone = ["rich-lock", "hse"], {"Actor-critic": "defaults"}
    field = [task for task in SUITES["field"] if task not in (*vectors, "whole-cartpole")]

    def without(parts: dict[str, tuple[str, ...]]) -> Table:
        pairs = ((variant, task) for variant, tasks in parts.items() for task in tasks)
        rows = ([f"`{own}`", f"`{t}`", scores.cell(t), scores.cell(t, own)] for own, t in pairs)
        return [["Variant", "Task", "Defaults", "Without the part"], *rows]

    skills = [
        [f"`{name}`", skill, scores.cell(name), scores.cell(name, "ppo")]
        for name, (skill, _) in SKILLS.items()
    ]
    changes = [[f"`{name}`", *(scores.cell(f"{t}+{name}") for t in INVARIANT)] for name in CHANGES]
    pendulums = [task for task in SUITES["popgym"] if "Pendulum" in task]
    bests = [f"{10 * max(bet.mean.gain, 1):g}" for bet in BETS.values()]
    return {
        "field": _beside(
            scores.by_task(field, alone), "Best published", [POBAX.get(t, "") for t in field]
        ),
        "plain-ppo": scores.by_task(["whole-cartpole"], _PLAIN_PPO),
        "rivals": scores.by_variant(list(SUITES["windows"]), _RIVALS, "Learner"),
        "windows": _windows(scores, [*SUITES["locks"], *SUITES["files"]]),
        "searches": _windows(scores, list(SUITES["searches"])),
        "skills": [["Task", "Skill", *_BOTH], *skills],
        "gaps": suite("gaps", alone),
        "popgym-means": _popgym_means(scores),
        "popgym-games": _popgym_games(scores),
        "popgym-ppo": scores.by_task(pendulums, {"`ppo`": "ppo"}),
        "popgym-mixed": _mixed_popgym(scores),
        "popgym-parts": without(_WITHOUT_MEMORY),
        "exploration": suite("exploration", _BOTH),
        "exploration-parts": without(_WITHOUT_EXPLORATION),
        "invariance": [["Change", *(f"`{t}`, {_steps(t)}" for t in INVARIANT)], *changes],
        "rewards": _beside(suite("rewards", alone), "Best", bests),
    }

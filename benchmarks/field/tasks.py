"""The tasks, in suites. Those of others run on their authors' own code."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jaxpoac
from benchmarks import pobax
from benchmarks.field.invariance import BETS, CHANGES, Change, changed
from benchmarks.field.popgym import HORIZONS
from benchmarks.field.skills import GAPS, SKILLS, Skill
from jaxpoac import exact

Maker = Callable[[int, Path], Any]


class Task(NamedTuple):
    steps: int
    make: Maker
    """From a seed, which may draw a map or a code, and the folder of model files."""
    memory: int | None = None
    """The window of the learners that have one. If it is given, tables' values are exact."""
    options: Callable[[Any], dict[str, Any]] = lambda env: {}
    """What else `provable` and `disprovable` are told about the environment."""
    skill: Skill | None = None
    judge: Maker | None = None
    """The environment in which a policy is valued, if it learned from other rewards."""


# gymnax's environments compile anew unless they are the same object.
_load = functools.cache(jaxpoac.load)


def _named(text: str, **options: Any) -> Maker:
    return lambda seed, folder: _load(text.format(seed=1000 + seed), **options)


def _gymnax(name: str, horizon: int, hide: list[int] | None = None, **params: Any) -> Maker:
    @functools.cache
    def make() -> Any:
        import gymnax

        env, usual = gymnax.make(name)
        return jaxpoac.from_gymnax(env, usual.replace(**params), horizon=horizon, hide=hide)

    return lambda seed, folder: make()


def _file(name: str, horizon: int | None = None) -> Maker:
    """The default horizon is where the discount has fallen to a thousandth."""

    def make(seed: int, folder: Path) -> Any:
        path = folder / f"{name}.POMDP"
        return _load(path, horizon=horizon or math.ceil(math.log(1e-3, _load(path).discount)))

    return make


def _skill(steps: int, skill: Skill) -> Task:
    return Task(steps, lambda seed, folder: skill.env, skill=skill)


def _popgym(name: str, steps: int) -> Task:
    return Task(steps, _named(f"gymnasium:popgym:popgym-{name}-v0", horizon=HORIZONS[name]))


def _mixed_popgym(name: str) -> Task:
    @functools.cache
    def make() -> Any:
        import gymnasium

        from benchmarks.field.mixed import Mixed

        return jaxpoac.from_gymnasium(
            lambda: Mixed(gymnasium.make(f"popgym:popgym-{name}-v0")), horizon=HORIZONS[name]
        )

    return Task(2_000_000, lambda seed, folder: make())


def _grid(count: int) -> Callable[[Any], dict[str, Any]]:
    """Classes of policies and critics, from variants of the true model."""
    return lambda env: exact.classes_from_models(exact.model_variants(env, count), 1)._asdict()


_t_maze = functools.cache(lambda: pobax.make("tmaze"))
_FILES = "tiger paint network 1d voicemail loadunload 4x3 4x4 tmaze5 parr95"
_MORE_SEEDS = (
    *("RepeatPreviousMedium", "RepeatPreviousHard"),
    *("AutoencodeEasy", "AutoencodeMedium", "AutoencodeHard"),
    *("ConcentrationEasy", "ConcentrationHard", "BattleshipEasy", "BattleshipHard"),
    *("MultiarmedBanditEasy", "MultiarmedBanditHard"),
)
_NOISY_LOCK = _named("lock:horizon=20,noise=0.3,seed={seed}")

SUITES: dict[str, dict[str, Task]] = {
    "field": {
        "t-maze": Task(300_000, lambda seed, folder: _t_maze()),
        "rocksample": Task(5_000_000, lambda seed, folder: pobax.make("rocksample", seed)),
        "rocksample-15": Task(10_000_000, lambda seed, folder: pobax.make("rocksample", seed, 15)),
        "battleship": Task(10_000_000, lambda seed, folder: pobax.make("battleship")),
        "cartpole": Task(500_000, _gymnax("CartPole-v1", 500, hide=[1, 3])),
        "memory-chain": Task(1_000_000, _gymnax("MemoryChain-bsuite", 101, memory_length=100)),
        "heaven-hell": Task(1_000_000, _file("real/heavenhell")),
        "tiger": Task(1_000_000, _file("real/tiger")),
        "hallway2": Task(5_000_000, _file("large/hallway2")),
        "pendulum": Task(1_000_000, _gymnax("Pendulum-v1", 200, hide=[2])),
        "reversal": Task(1_000_000, _named("reversal")),
        "rich-lock": Task(300_000, _named("rich-lock:seed={seed}")),
        "hse": Task(200_000, _named("hse:seed={seed}")),
        "whole-cartpole": Task(200_000, _gymnax("CartPole-v1", 500)),
    },
    "exploration": {
        "hadamard-lock-25": Task(1_200_000, _named("hadamard-lock:horizon=25,seed={seed}")),
        "hadamard-lock-50": Task(5_000_000, _named("hadamard-lock:horizon=50,seed={seed}")),
        "hadamard-lock-100": Task(20_000_000, _named("hadamard-lock:horizon=100,seed={seed}")),
        "cued-hadamard-lock": Task(2_000_000, _named("cued-hadamard-lock:seed={seed}")),
        "noisy-lock": Task(1_000_000, _NOISY_LOCK),
        "deep-sea-20": Task(500_000, _named("gymnax:DeepSea-bsuite:size=20")),
        "deep-sea-30": Task(3_000_000, _named("gymnax:DeepSea-bsuite:size=30")),
        "deep-sea-50": Task(5_000_000, _named("gymnax:DeepSea-bsuite:size=50")),
        "mountain-car": Task(2_000_000, _gymnax("MountainCar-v0", 200, hide=[1])),
    },
    "skills": {name: _skill(500_000, skill) for name, (_, skill) in SKILLS.items()},
    "gaps": {name: _skill(*row) for name, row in GAPS.items()},
    "popgym": {f"popgym-{name}": _popgym(name, 2_000_000) for name in HORIZONS},
    "mixed-popgym": {f"mixed-{name}": _mixed_popgym(name) for name in HORIZONS if "Easy" in name},
    "popgym-seeds": {name: _popgym(name, 1_000_000) for name in _MORE_SEEDS}
    | {name: _popgym(name, 2_000_000) for name in ("CountRecallMedium", "MineSweeperMedium")},
    "jax-suites": {
        "memory-s8": Task(2_000_000, _named("xminigrid:MiniGrid-MemoryS8")),
        "breakout": Task(2_000_000, _named("gymnax:Breakout-MinAtar")),
        "blind-pendulum": Task(1_000_000, _named("brax:inverted_pendulum:hide=0+1,horizon=200")),
    },
    "windows": {
        "lock-12": Task(150_000, _named("lock:horizon=12,noise=0.1,seed={seed}"), 0),
        "lock-20": Task(250_000, _NOISY_LOCK, 0),
        "cued-lock": Task(500_000, _named("cued-lock:horizon=10,noise=0.3,seed={seed}"), 1),
        "tiger-10": Task(200_000, _named("tiger:horizon=10"), 1),
    },
    "locks": {
        "lock-20-memory": Task(600_000, _NOISY_LOCK, 1),
        "lock-50": Task(5_000_000, _named("lock:horizon=50,noise=0.3,seed={seed}"), 0),
        "clear-cued-lock": Task(1_000_000, _named("cued-lock:horizon=10,noise=0.1,seed={seed}"), 1),
    },
    "files": {
        f"{name}.POMDP": Task(2_000_000, _file(f"real/{name}", 10), 1) for name in _FILES.split()
    },
    "searches": {
        "overcomplete": Task(1_000_000, _named("overcomplete"), 0, lambda env: {"future": 2}),
        "psr": Task(1_000_000, _named("psr"), 1, lambda env: {"future": 2}),
        "decodable": Task(8_000_000, _named("decodable:delay=2"), 2),
        "low-rank": Task(1_000_000, _named("low-rank"), 1, _grid(12)),
        "lqg": Task(1_000_000, _named("lqg"), 1),
        "lqg-grid": Task(5_000_000, _named("lqg"), 1, _grid(16)),
    },
}


def _changed(task: Task, change: Any) -> Task:
    def make(seed: int, folder: Path, rewards: bool = True) -> Any:
        return changed(task.make(seed, folder), change, rewards)

    return task._replace(make=make, judge=functools.partial(make, rewards=False))


INVARIANT = {"noisy-lock": "exploration", "deep-sea-20": "exploration", "inventory": "skills"}
SUITES["invariance"] = {
    f"{task}+{name}": _changed(SUITES[suite][task], change)
    for task, suite in INVARIANT.items()
    for name, change in CHANGES.items()
}
SUITES["rewards"] = {
    name: Task(
        300_000 if 0 < bet.chance < 1 else 100_000,
        lambda seed, folder, bet=bet: bet.env(),
        judge=lambda seed, folder, bet=bet: bet.mean.env(),
    )
    for name, bet in BETS.items()
}
SUITES["lures"] = {"inventory+lure": _changed(SUITES["skills"]["inventory"], Change(lure=50))}
TASKS = {name: task for suite in SUITES.values() for name, task in suite.items()}

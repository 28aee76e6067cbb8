"""The tasks, on their authors' own code."""

import math
from pathlib import Path

import jaxpoac
from benchmarks import pobax


def gymnax_task(name: str, horizon: int, hide=None, **params):
    import gymnax

    env, usual = gymnax.make(name)
    return jaxpoac.from_gymnax(env, usual.replace(**params), horizon=horizon, hide=hide)


def model_file(path: Path):
    """Its horizon is where the discount has fallen to a thousandth."""
    discount = jaxpoac.load(path).discount
    return jaxpoac.load(path, horizon=math.ceil(math.log(1e-3) / math.log(discount)))


def popgym_task(name: str, horizon: int):
    return jaxpoac.from_gymnasium(f"popgym:popgym-{name}Easy-v0", horizon=horizon)


def tasks(folder: Path) -> dict:
    """Each task's budget, and a function from a seed to the task."""
    return {
        "t-maze": (300_000, lambda seed: pobax.make("tmaze")),
        "rocksample": (5_000_000, lambda seed: pobax.make("rocksample", seed)),
        "battleship": (10_000_000, lambda seed: pobax.make("battleship")),
        "cartpole": (500_000, lambda seed: gymnax_task("CartPole-v1", 500, hide=[1, 3])),
        "memory-chain": (
            1_000_000,
            lambda seed: gymnax_task("MemoryChain-bsuite", 101, memory_length=100),
        ),
        "deep-sea-20": (500_000, lambda seed: jaxpoac.load("gymnax:DeepSea-bsuite:size=20")),
        "deep-sea-30": (3_000_000, lambda seed: jaxpoac.load("gymnax:DeepSea-bsuite:size=30")),
        "heaven-hell": (1_000_000, lambda seed: model_file(folder / "real/heavenhell.POMDP")),
        "tiger": (1_000_000, lambda seed: model_file(folder / "real/tiger.POMDP")),
        "hallway2": (5_000_000, lambda seed: model_file(folder / "large/hallway2.POMDP")),
        "repeat-first": (2_000_000, lambda seed: popgym_task("RepeatFirst", 51)),
        "repeat-previous": (2_000_000, lambda seed: popgym_task("RepeatPrevious", 51)),
        "position-only-cartpole": (
            2_000_000,
            lambda seed: popgym_task("PositionOnlyCartPole", 200),
        ),
        "pendulum": (1_000_000, lambda seed: gymnax_task("Pendulum-v1", 200, hide=[2])),
    }

"""The tasks, on their authors' own code."""

import math
import tomllib
from pathlib import Path

import jaxpoac
from benchmarks import pobax

_POPGYM = dict.fromkeys(
    (
        *("RepeatPreviousMedium", "RepeatPreviousHard"),
        *("AutoencodeEasy", "AutoencodeMedium", "AutoencodeHard"),
        *("ConcentrationEasy", "ConcentrationHard", "BattleshipEasy", "BattleshipHard"),
        *("MultiarmedBanditEasy", "MultiarmedBanditHard"),
    ),
    1_000_000,
) | dict.fromkeys(("CountRecallMedium", "MineSweeperMedium"), 2_000_000)


def gymnax_task(name: str, horizon: int, hide=None, **params):
    import gymnax

    env, usual = gymnax.make(name)
    return jaxpoac.from_gymnax(env, usual.replace(**params), horizon=horizon, hide=hide)


def model_file(path: Path):
    """Its horizon is where the discount has fallen to a thousandth."""
    discount = jaxpoac.load(path).discount
    return jaxpoac.load(path, horizon=math.ceil(math.log(1e-3) / math.log(discount)))


def popgym_task(name: str):
    cases = tomllib.loads((Path(__file__).parents[1] / "popgym.toml").read_text())["case"]
    (case,) = (own for own in cases if own["env"].endswith(f"popgym-{name}-v0"))
    return jaxpoac.load(case["env"], horizon=case["horizon"])


def named(text: str):
    return lambda seed: jaxpoac.load(text.format(seed=1000 + seed))


def tasks(folder: Path) -> dict:
    """Each task's budget, and a function from a seed to the task."""
    field = {
        "t-maze": (300_000, lambda seed: pobax.make("tmaze")),
        "rocksample": (5_000_000, lambda seed: pobax.make("rocksample", seed)),
        "rocksample-15": (10_000_000, lambda seed: pobax.make("rocksample", seed, 15)),
        "battleship": (10_000_000, lambda seed: pobax.make("battleship")),
        "cartpole": (500_000, lambda seed: gymnax_task("CartPole-v1", 500, hide=[1, 3])),
        "memory-chain": (
            1_000_000,
            lambda seed: gymnax_task("MemoryChain-bsuite", 101, memory_length=100),
        ),
        "heaven-hell": (1_000_000, lambda seed: model_file(folder / "real/heavenhell.POMDP")),
        "tiger": (1_000_000, lambda seed: model_file(folder / "real/tiger.POMDP")),
        "hallway2": (5_000_000, lambda seed: model_file(folder / "large/hallway2.POMDP")),
        "pendulum": (1_000_000, lambda seed: gymnax_task("Pendulum-v1", 200, hide=[2])),
        "rich-lock": (300_000, named("rich-lock:seed={seed}")),
        "hse": (200_000, named("hse:seed={seed}")),
    }
    exploration = {
        "hadamard-lock-25": (1_200_000, named("hadamard-lock:horizon=25,seed={seed}")),
        "hadamard-lock-50": (5_000_000, named("hadamard-lock:horizon=50,seed={seed}")),
        "hadamard-lock-100": (20_000_000, named("hadamard-lock:horizon=100,seed={seed}")),
        "noisy-lock": (1_000_000, named("lock:horizon=20,noise=0.3,seed={seed}")),
        "cued-hadamard-lock": (2_000_000, named("cued-hadamard-lock:seed={seed}")),
        "deep-sea-20": (500_000, named("gymnax:DeepSea-bsuite:size=20")),
        "deep-sea-30": (3_000_000, named("gymnax:DeepSea-bsuite:size=30")),
        "deep-sea-50": (5_000_000, named("gymnax:DeepSea-bsuite:size=50")),
        "mountain-car": (2_000_000, lambda seed: gymnax_task("MountainCar-v0", 200, hide=[1])),
    }
    memory = {
        name: (steps, lambda seed, name=name: popgym_task(name)) for name, steps in _POPGYM.items()
    }
    return field | exploration | {"reversal": (1_000_000, named("reversal"))} | memory


def is_drawn(task: str) -> bool:
    """Whether each seed has a map or a code of its own. Other tasks are made once."""
    return any(word in task for word in ("rocksample", "lock", "hse"))

"""The actor-critic on the field's benchmarks: `python -m benchmarks.field [TASK ...]`.

It needs `pip install --no-deps pobax==0.0.1` and `pip install popgym==1.0.7`. Each run prints one
line of JSON. Its `value` is from fresh episodes, played after the run.
"""

import argparse
import json
import math
import resource
import time
from pathlib import Path

import jax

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


VARIANTS = {"defaults": {}, "no-traces": {"memory": 0}, "no-optimism": {"optimism": 0}}


def run(env, steps: int, seed: int, variant: str) -> dict:
    began = time.perf_counter()
    learner, key = jaxpoac.actor_critic(env, steps=steps, **VARIANTS[variant]), jax.random.key(seed)
    result = learner.run(key) if env.runs_in_jax else jaxpoac.run_gymnasium(learner, key)
    status, seconds = jaxpoac.Status(int(result.status)), time.perf_counter() - began
    episodes = 128 if not env.runs_in_jax else 2048 if env.horizon >= 200 or env.can_end else 16384
    value, error = jaxpoac.exact.simulated_value(env, result.policy, episodes=episodes, seed=seed)
    return {
        "value": round(value, 4),
        "standard_error": round(error, 4),
        "interval": [round(end, 4) for end in result.interval.tolist()],
        "finalist": result.finalist,
        "status": status.label,
        "seconds": round(seconds, 1),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(tasks(Path())))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["defaults"])
    parser.add_argument("--folder", type=Path, default=Path("../shared/pomdp"))
    flags = parser.parse_args()
    for name in flags.tasks or tasks(flags.folder):
        steps, make = tasks(flags.folder)[name]
        for variant in flags.variants:
            env = None
            for seed in flags.seeds:
                # Only RockSample draws a map. The others keep their compilation.
                env = make(seed) if env is None or name == "rocksample" else env
                facts = {"task": name, "variant": variant, "seed": seed}
                print(json.dumps(facts | run(env, steps, seed, variant)), flush=True)

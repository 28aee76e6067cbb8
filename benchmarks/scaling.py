"""Time and memory at ten times the usual sizes: `python -m benchmarks.scaling`."""

import functools
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxpoac
from benchmarks.kernels import random_grid
from benchmarks.timing import best_seconds


def linear(horizon: int = 20, batch: int = 500, rounds: int = 100):
    model = jaxpoac.load(f"lock:horizon={horizon}")
    learner = jaxpoac.provable(model, batch=batch, rounds=rounds, steps=10**9)
    return functools.partial(learner.run, jax.random.key(0))


def grid(pairs: int):
    learner = random_grid(round(pairs**0.5), horizon=2, rounds=1, batch=4096)
    return functools.partial(learner.run, jax.random.key(0))


def file(entries: int):
    states = round((entries / 4) ** 0.5)
    model = jaxpoac.load(f"random:states={states},actions=4,concentration=1")
    path = Path(sys.argv[2]) / f"{entries}.POMDP"
    blind = np.stack([model.emission] * 4)
    jaxpoac.save_model(
        jaxpoac.make_tabular(model.transition, blind, model.reward, model.start), path
    )
    return functools.partial(jaxpoac.load, path)


AXES = {
    "horizon": (linear, 20),
    "batch": (linear, 500),
    "rounds": (linear, 100),
    "pairs": (grid, 2**22),
    "entries": (file, 100_000),
}


def measure(axis: str, size: int) -> list[float]:
    seconds = best_seconds(AXES[axis][0](**{axis: size}), repeats=2)
    return [seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9]


def main() -> None:
    print("| Axis | Usual | Seconds | At ten times | Ratio | Peak GB | At ten times |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for axis, (_, usual) in AXES.items():
            # A process each, so that each has a peak of its own.
            command = [sys.executable, "-m", "benchmarks.scaling"]
            (short, small), (long, large) = (
                json.loads(subprocess.check_output([*command, json.dumps([axis, size]), folder]))
                for size in (usual, 10 * usual)
            )
            print(
                f"| {axis} | {usual:,} | {short:.3f} | {long:.3f} | {long / short:.1f} "
                f"| {small:.2f} | {large:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    print(json.dumps(measure(*json.loads(sys.argv[1])))) if sys.argv[1:] else main()

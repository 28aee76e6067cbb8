"""The discrete families with no flags: `python -m benchmarks.discrete_families [NAME...]`."""

import argparse
import time

import jax
import numpy as np

from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.runs.outcomes import exact_value, reference_values

TASKS = ("overcomplete", "psr", "decodable", "low-rank")


def measure(task, seeds):
    began = time.perf_counter()
    experiment = prepare(Settings(task))
    references = reference_values(experiment)
    uniform, best = references["uniform_value"], references["reference_value"]
    gaps, finished = [], []
    for seed in range(seeds):
        result = experiment.learner.run(jax.random.key(seed))
        gaps.append((exact_value(experiment.env, result.policy) - uniform) / (best - uniform))
        finished.append(time.perf_counter() - began)
    print(
        f"{task}: {(np.array(gaps) >= 0.9).sum()} of {seeds} seeds close 0.9 of the gap from "
        f"{uniform:.4f} to {best:.4f} (least {min(gaps):.3f}) in {int(result.env_steps):,} steps; "
        f"the first takes {finished[0]:.0f} s with set-up and compilation",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, default=10)
    flags = parser.parse_args()
    for task in flags.tasks:
        measure(task, flags.seeds)


if __name__ == "__main__":
    main()

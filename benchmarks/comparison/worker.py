"""One method's process: a JSON list of jobs in, and one line of JSON out for each.

Run as `python -m benchmarks.comparison.worker MODULE:TRAINER learn|time`.
"""

import importlib
import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.comparison.training import Trained, Trainer
from jaxpoac.core.pytrees import take
from jaxpoac.formats.loading import load

_CURVE_POINTS = 60

Job = dict[str, Any]
"""`memory`, `steps`, and `runs`, each of which has an `env`, a `seed` and a `setting`."""


def learn(trainer: Trainer, job: Job) -> list[dict[str, Any]]:
    """The job's runs, each with its value, the steps it used and its learning curve."""
    program, inputs = _compile(trainer, job)
    results = jax.device_get(program(*inputs))
    runs = []
    for index, run in enumerate(job["runs"]):
        trained = take(results, index)
        unused_key = jax.random.key(~run["seed"])
        outcome = {
            "value": trainer.judge(load(run["env"]), trained.policy, unused_key),
            "env_steps": int(trained.env_steps),
            "curve": thinned_curve(trained.round_steps, trained.round_returns),
        }
        runs.append(run | outcome)
    return runs


def time_job(trainer: Trainer, job: Job) -> dict[str, float]:
    """Wall time from nothing compiled, and the peak memory of this process so far."""
    jax.clear_caches()
    started = time.perf_counter()
    program, inputs = _compile(trainer, job)
    compiled = time.perf_counter()
    jax.block_until_ready(program(*inputs))
    finished = time.perf_counter()
    # getrusage would count the parent's memory at the fork.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {
        "compile_seconds": compiled - started,
        "run_seconds": finished - compiled,
        "peak_bytes": 1024 * int(kibibytes),
    }


def thinned_curve(steps: np.ndarray, returns: np.ndarray) -> dict[str, list[float]]:
    """Mean returns over groups of consecutive rounds, each placed at its last round."""
    groups = np.array_split(np.arange(len(steps)), min(len(steps), _CURVE_POINTS))
    return {
        "steps": [int(steps[group[-1]]) for group in groups],
        "share_of_rounds": [round(int(group[-1] + 1) / len(steps), 4) for group in groups],
        "return": [round(float(returns[group].mean()), 4) for group in groups],
    }


def _compile(trainer: Trainer, job: Job) -> tuple[jax.stages.Compiled, tuple]:
    learners = [
        trainer.build(load(run["env"]), memory=job["memory"], steps=job["steps"], **run["setting"])
        for run in job["runs"]
    ]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *learners)
    seeds = np.array([run["seed"] for run in job["runs"]])

    def train_all(batch: Any, seeds: np.ndarray) -> Trained:
        # Unlike vmap, this keeps the program of a single run, which is the one that is timed.
        return jax.lax.map(lambda x: trainer.train(x[0], jax.random.key(x[1])), (batch, seeds))

    return jax.jit(train_all).lower(batch, seeds).compile(), (batch, seeds)


def _serve(trainer_path: str, stage: str) -> None:
    module, name = trainer_path.split(":")
    trainer = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    work = {"learn": learn, "time": time_job}[stage]
    for job in json.load(sys.stdin):
        print(json.dumps(work(trainer, job)), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])

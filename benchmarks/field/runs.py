"""Making a run, valuing its policy, and recording it."""

import functools
import resource
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax

from benchmarks.field import records, variants
from benchmarks.field.records import Record, Run
from benchmarks.field.skills.base import returns, score
from benchmarks.field.tasks import SUITES, TASKS, Task
from jaxpoac import exact

FOLDER = Path("../shared/pomdp")
_MANY = 2**14


def complete(runs: Iterable[Run], path: Path, folder: Path = FOLDER, again: bool = False) -> None:
    """Record the runs that `path` lacks or, with `again`, has only from other code."""
    commit, last_task = records.commit(), None
    for run in runs:
        old = records.read(path).get(run)
        if old and old.get("carried") != "page" and (not again or old["commit"] == commit):
            continue
        if last_task not in (None, _shape_of(run.task)):
            # Compiled programs would otherwise pile up.
            jax.clear_caches()
        record, last_task = measure(run, folder), _shape_of(run.task)
        records.add(path, run, {"commit": commit} | record)
        print(*run, f"earns {record['value']} in {record['seconds']} s", flush=True)


def _shape_of(task: str) -> str:
    """The tasks of these two suites differ mostly in numbers, and so share programs."""
    return "rewards" if task in SUITES["rewards"] else task.partition("+")[0]


def measure(run: Run, folder: Path = FOLDER) -> Record:
    """Seconds are of the CPU, and include compilation unless an earlier run has done it."""
    task = TASKS[run.task]
    env, began = task.make(run.seed, folder), time.process_time()
    trained = variants.train(run.variant, run.task, env, run.steps, jax.random.key(run.seed))
    jax.block_until_ready(trained.policies)
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    env = task.judge(run.seed, folder) if task.judge else env
    value, error = max(_value(task, env, policy, run) for policy in trained.policies)
    record = {"value": round(value, 4), "standard_error": round(error, 4)}
    record |= {"seconds": round(seconds, 1), "peak_gb": round(peak, 2)} | trained.details
    if task.memory is not None:
        # These learners train on probes, so their curves do not show what they have learned.
        record.pop("curve", None)
        record["best_known"] = _best_known(task, folder)
    return record


def _value(task: Task, env: Any, policy: Any, run: Run) -> tuple[float, float]:
    if task.skill is not None and task.judge is not None:
        low, high = returns(task.skill, None, jax.random.key(0), _MANY).mean(axis=1).tolist()
        value, error = exact.simulated_value(env, policy, episodes=_MANY, seed=run.seed)
        return (value - low) / (high - low), error / (high - low)
    if task.skill is not None:
        return score(task.skill, policy, run.seed)
    if task.memory is not None and not variants.has_network(run.variant):
        return float(exact.value(env, policy)), 0.0
    episodes = 128 if not env.runs_in_jax else 1024 if env.horizon >= 100 else 8192
    return exact.simulated_value(env, policy, episodes=episodes, seed=run.seed)


@functools.cache
def _best_known(task: Task, folder: Path) -> float:
    """With the task's memory. A lock's code does not change it."""
    return round(float(exact.best_memory_policy(task.make(0, folder), task.memory).value), 4)

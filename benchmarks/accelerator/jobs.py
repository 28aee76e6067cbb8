"""Each job runs in a process of its own: `python -m benchmarks.accelerator.jobs JOB [ARGUMENT]`."""

import dataclasses
import hashlib
import importlib.util
import json
import resource
import sys
import time

import jax
import numpy as np

import jaxpoac
from benchmarks import shared_run
from benchmarks.accelerator import speed as speeds
from benchmarks.accelerator.records import LEARNERS, SCALED
from benchmarks.grid_speed import share_of_product
from benchmarks.timing import best_seconds
from jaxpoac.core.pytrees import take
from jaxpoac.learn.counters import WideCount
from jaxpoac.runs.engines.batch import CompiledBatch
from jaxpoac.runs.engines.layout import lay_out, on_host
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.runs.profile.timers import CompiledTimer

SIZES = {"usual": {}, "smallest": {"width": 8, "rollout_length": 8, "epochs": 1}}


def play(learner, seeds: int) -> tuple:
    """As a sweep does on an accelerator: the result, the seconds and the layout."""
    learner, began = on_host(learner), time.perf_counter()
    layout = lay_out([learner], seeds, vectorize=True)
    results = []
    for first in range(0, seeds, layout.size):
        own = range(first, min(first + layout.size, seeds))
        batch = CompiledBatch(layout, [learner] * len(own), own)
        batch.advance(learner.rounds)
        results.append(batch.result())
        batch.close()
    return results[0], time.perf_counter() - began, layout


def digest(result) -> str:
    return hashlib.sha256(b"".join(leaf.tobytes() for leaf in jax.tree.leaves(result))).hexdigest()


def learner(name: str) -> dict:
    experiment = prepare(Settings(**LEARNERS[name]))
    (result, seconds, _), (again, _, _) = (play(experiment.learner, 8) for _ in range(2))
    assert result.algorithm == name.partition("/")[0], result.algorithm
    return {
        "statuses": sorted({jaxpoac.Status(int(code)).label for code in result.status}),
        "estimates": result.estimate.tolist(),
        "first_returns": np.nan_to_num(take(result.history.measured_return.T, 0)).tolist(),
        "digest": digest(result),
        "repeats": digest(result) == digest(again),
        "seconds": round(seconds, 1),
    }


def solver() -> dict:
    model = dataclasses.replace(jaxpoac.load("random:states=8"), horizon=None, discount=0.9)
    found = jaxpoac.exact.solve(model, seconds=8)
    return {"lower": found.lower, "upper": found.upper}


def scale(seeds: str) -> dict:
    own, before = prepare(Settings(**SCALED)).learner, _peak_bytes()
    _, cold, layout = play(own, int(seeds))
    seconds, measured = play(own, int(seeds))[1], _peak_bytes() - before
    return {
        "runs_per_second": int(seeds) / seconds,
        "compile_seconds": round(cold - seconds, 1),
        "predicted_bytes": layout.device_bytes,
        "measured_bytes": measured,
    }


def _peak_bytes() -> int:
    """A CPU's is that of the whole process, and so includes the compiler's."""
    stats = jax.local_devices()[0].memory_stats() or {}
    return stats.get("peak_bytes_in_use", 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def grid() -> dict:
    return {"share_of_product": share_of_product()}


def sharing(size: str) -> dict:
    gap = shared_run.update_gap("actor_critic", **{"batch": 64} | SIZES[size])
    return {"gap": gap, "device": jax.devices()[0].device_kind}


def long(size: str) -> dict:
    """Two rounds of the device's default batch, which take the count of steps across 2³²."""
    own = jaxpoac.actor_critic(jaxpoac.load(shared_run.TASK), steps=10**10, **SIZES[size])
    before = WideCount(*np.uint32([0, 2**32 - 1]))
    first = own.init(jax.random.key(0))._replace(env_steps=before)
    steps = 2 * own.batch * own.collection.length
    return {
        "batch": own.batch,
        "counted": int(own.advance(first, 2).env_steps),
        "expected": 2**32 - 1 + steps,
        "steps_per_second": steps / best_seconds(lambda: own.advance(first, 2)),
    }


def phases(size: str) -> dict:
    own = jaxpoac.actor_critic(jaxpoac.load(shared_run.TASK), steps=100_000, **SIZES[size])
    timer = CompiledTimer(own, 0)
    timer.compile()
    seconds = {name: sum(repeats) for name, repeats in timer.phase_seconds().items()}
    return {name: part / sum(seconds.values()) for name, part in seconds.items()}


def speed(name: str, seeds: str, size: str) -> dict:
    return speeds.steps_per_second(name, int(seeds), **SIZES[size])


def device() -> dict:
    found = {"device": jax.devices()[0].device_kind, "devices": jax.device_count()}
    peers = ["memorax"] if importlib.util.find_spec("memorax") else []
    return found | {"jax": jax.__version__, "speed_task": speeds.task(), "peers": peers}


if __name__ == "__main__":
    jobs = {
        job.__name__: job
        for job in (learner, solver, scale, grid, sharing, long, phases, speed, device)
    }
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))

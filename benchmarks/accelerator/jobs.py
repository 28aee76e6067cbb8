"""Each job runs in a process of its own: `python -m benchmarks.accelerator.jobs JOB [ARGUMENT]`."""

import dataclasses
import hashlib
import json
import resource
import sys
import time

import jax
import numpy as np

import jaxpoac
from benchmarks.accelerator.records import LEARNERS, SCALED
from benchmarks.grid_speed import share_of_product
from jaxpoac.core.pytrees import take
from jaxpoac.runs.batch import CompiledBatch
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.layout import lay_out, on_host
from jaxpoac.runs.methods import prepare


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
    assert result.algorithm == name, result.algorithm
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


def device() -> dict:
    first = jax.devices()[0]
    return {"device": first.device_kind, "devices": jax.device_count(), "jax": jax.__version__}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (learner, solver, scale, grid, device)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))

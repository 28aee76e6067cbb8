"""Where a run's time and memory go, and how they grow along one setting."""

import contextlib
import dataclasses
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import tree_bytes
from jaxpoac.core.status import Status
from jaxpoac.envs.gymnasium.env import GymnasiumEnv
from jaxpoac.formats.files import PathLike, atomic_write
from jaxpoac.learn.states import LearnerState
from jaxpoac.runs.engines.layout import on_host
from jaxpoac.runs.engines.table import engine_for
from jaxpoac.runs.experiment import Experiment, Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.runs.outcomes import pair_count
from jaxpoac.runs.profile.phases import best_seconds
from jaxpoac.runs.profile.timers import CompiledTimer, SteppedTimer, Timer

_TRACED_ROUNDS = 3


def profile(settings: Settings, seed: int = 0, trace: PathLike | None = None) -> dict[str, Any]:
    """Measure one run. `trace` is where to write its first rounds, gzipped, for Perfetto."""
    began = time.perf_counter()
    experiment = prepare(settings)
    timed = SteppedTimer if isinstance(experiment.env, GymnasiumEnv) else CompiledTimer
    prepared = time.perf_counter()
    with contextlib.closing(timed(experiment.learner, seed)) as timer:
        return {
            "settings": dataclasses.asdict(experiment.settings) | {"seed": seed},
            "device": jax.devices()[0].device_kind,
            "prepare_seconds": prepared - began,
            **_measured(experiment, timer, prepared, trace),
        }


def _measured(
    experiment: Experiment, timer: Timer, prepared: float, trace: PathLike | None
) -> dict[str, Any]:
    first, advance = timer.first, timer.advance
    with _cache_hits() as hits:
        timer.compile()
    started = time.perf_counter()
    last = advance(first, experiment.learner.rounds)
    seconds = time.perf_counter() - started
    # Read now, before the profiler's own programs add to it.
    memory, phases = _peak_memory(), timer.phase_seconds()
    rounds, env_speeds = np.sum([*phases.values()], axis=0).tolist(), timer.env_steps_per_second()

    # In the first round every pair is alive, so none of the counted work is skipped.
    counted = (
        timer.round_flops() if experiment.classes is None else experiment.learner.search.flops()
    )
    flops = None if counted is None else counted / best_seconds(advance, first, 1)
    product, pairs = _product_flops(), _pairs_tested(experiment, last)
    if trace is not None:
        with _tracing(trace):
            advance(first, _TRACED_ROUNDS)
    return {
        "status": Status(int(last.status)).label,
        "compile_seconds": started - prepared,
        "compile_cached": bool(hits),
        "run_seconds": seconds,
        "round_seconds": statistics.mean(rounds),
        "phase_seconds": {name: statistics.mean(own) for name, own in phases.items()},
        "env_steps_per_second": statistics.mean(env_speeds),
        "repeats": {
            "round_seconds": rounds,
            "phase_seconds": phases,
            "env_steps_per_second": env_speeds,
        },
        "env_steps": int(last.env_steps),
        "steps_per_second": int(last.env_steps) / seconds,
        "pairs_per_second": None if pairs is None else pairs / seconds,
        "flops_per_second": flops,
        "product_flops_per_second": product,
        "share_of_product": None if flops is None else flops / product,
        "state_bytes": tree_bytes(first),
        **memory,
    }


def throughput(experiment: Experiment, runs: int) -> dict[str, Any]:
    """The cost of so many seeds, batched as a sweep would batch them."""
    learner, began = on_host(experiment.learner), time.perf_counter()
    engine = engine_for(learner)
    layout = engine.lay_out([learner], runs)
    with contextlib.closing(engine.batch(layout, [learner], [0])) as batch:
        batch.compile()
    compiled, steps = time.perf_counter(), 0
    for first in range(0, runs, layout.size):
        seeds = range(first, min(first + layout.size, runs))
        with contextlib.closing(engine.batch(layout, [learner] * len(seeds), seeds)) as batch:
            batch.advance(learner.rounds)
            steps += int(np.asarray(batch.history().env_steps, np.int64)[:, -1].sum())
    seconds = time.perf_counter() - compiled
    return {
        "compile_seconds": compiled - began,
        "run_seconds": seconds,
        "steps_per_second": steps / seconds,
        "estimated_bytes": layout.device_bytes,
    }


def _product_flops() -> float:
    size = 1024 if jax.default_backend() == "cpu" else 8192
    square = jnp.ones((size, size), jnp.float32)
    return 2 * size**3 / min(best_seconds(matmul, square, square) for _ in range(3))


def _pairs_tested(experiment: Experiment, last: LearnerState) -> float | None:
    """Each learning round tests the pairs that survived the one before."""
    survivors = np.asarray(last.history.survivors, float)
    survivors, pairs = survivors[np.isfinite(survivors)], pair_count(experiment)
    return None if pairs is None else pairs + survivors[:-1].sum()


def _peak_memory() -> dict[str, int | None]:
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "peak_host_bytes": unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        "peak_device_bytes": (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use"),
    }


@contextlib.contextmanager
def _cache_hits() -> Iterator[list[str]]:
    hits = []

    def listen(event: str, **_: Any) -> None:
        if event.endswith("/cache_hits"):
            hits.append(event)

    jax.monitoring.register_event_listener(listen)
    try:
        yield hits
    finally:
        jax.monitoring.unregister_event_listener(listen)


@contextlib.contextmanager
def _tracing(path: PathLike) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            yield
        (made,) = Path(folder).rglob("perfetto_trace.json.gz")
        with made.open("rb") as source, atomic_write(path, overwrite=True) as file:
            shutil.copyfileobj(source, file)

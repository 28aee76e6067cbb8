"""Running a sweep: plan it, see what the folder holds, and do the rest batch by batch."""

import contextlib
import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxpoac.core.errors import InputError
from jaxpoac.formats.files import PathLike
from jaxpoac.formats.runs.sweep_folders import load_sweep, saved_points
from jaxpoac.learn.history import HistoryRows
from jaxpoac.runs import hosts
from jaxpoac.runs.callbacks import Callback, RoundLog, check_callback
from jaxpoac.runs.engines.batch import CHECKPOINT_SECONDS, Batch
from jaxpoac.runs.identity import digest
from jaxpoac.runs.termination import deferring_sigterm
from jaxpoac.sweep.plan import Group, Plan, Run, make_plan
from jaxpoac.sweep.spec import describe, read_spec
from jaxpoac.sweep.store import Store

Source = PathLike | Mapping[str, Any]

_FEW_SHAPES = 3
"""JAX keeps every program, and a network's take about 0.3 GB for each shape. Dropping them drops
the caller's too, so a sweep of so few shapes leaves them."""


class SweepSummary(NamedTuple):
    ran: int
    reused: int
    resumed: int
    """How many of those that ran went on from a checkpoint."""
    statuses: dict[str, int]
    """How many of the folder's runs ended in each status."""


def run_sweep(
    sweep: Source,
    out: PathLike,
    *,
    runs_per_batch: int | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    vectorize: bool | None = None,
    progress: Callable[[float, int], None] = lambda done, total: None,
    callback: Callback | None = None,
) -> SweepSummary:
    """Do the runs of a sweep that the folder `out` lacks.

    Args:
        sweep: A sweep file, or a dictionary with the same keys.
        out: Where to write, or to resume from.
        runs_per_batch: A cap on the runs held at once. Follows from the devices' memory.
        checkpoint_seconds: The least time between two saves of an unfinished batch.
        vectorize: Whether a device steps its runs together. By default all but a CPU do.
        progress: Called after each chunk with the runs done, fractions included, and their total.
        callback: Called for each row of each run's history, with a dictionary of its figures.

    Returns:
        How many runs it `ran`, `reused` and `resumed`, and a count of each of their `statuses`.

    Examples:
        >>> sweep = {"env": "lock:horizon=2", "method": "ucbvi", "steps": 2000, "seeds": 2}
        >>> jaxpoac.sweep.run_sweep(sweep, "twice").ran
        2
        >>> jaxpoac.sweep.run_sweep(sweep, "twice").reused
        2
    """
    check_callback(callback)
    if not checkpoint_seconds >= 0:
        raise InputError(f"`checkpoint_seconds` must be 0 or more, not {checkpoint_seconds}.")
    plan = make_plan(read_spec(sweep), runs_per_batch, vectorize, hosts.lead(saved_points, out))
    if not hosts.same_everywhere(digest([plan.manifest, [g.layout.width for g in plan.groups]])):
        raise InputError("The processes were given different sweeps, models or flags.")
    total = sum(len(group.runs) for group in plan.groups)
    with Store(Path(out), plan) as store, deferring_sigterm():
        starts = hosts.lead(store.open)
        done = reused = total - len(starts)
        progress(done, total)
        for group, runs, start in _batches(plan, starts):
            labels = [_labels(plan, run) for run in runs]
            rows = HistoryRows.of(runs[0].experiment.learner.budget)
            log = RoundLog(callback, labels, rows.complete(start))

            def watch(
                batch: Batch,
                done: int = done,
                count: int = len(runs),
                log: RoundLog = log,
                rows: HistoryRows = rows,
            ) -> None:
                log.catch_up(rows.complete(batch.round), batch.history)
                progress(done + count * batch.round / batch.rounds, total)

            learners, seeds = [run.experiment.learner for run in runs], [run.seed for run in runs]
            with contextlib.closing(group.engine.batch(group.layout, learners, seeds)) as batch:
                for part in batch.parts if start else ():
                    read = functools.partial(store.saved_leaves, runs[part], group.state)
                    batch.restore(
                        start, hosts.broadcast_rows(read, len(runs[part]), group.state), part
                    )
                curves = store.value_curves(runs)
                save = functools.partial(store.save_state, runs, curves)
                results = batch.finish(watch, save, checkpoint_seconds, curves)
                hosts.lead(store.save_results, runs, curves, results)
            done += len(runs)
        statuses = hosts.lead(lambda: dict(Counter(row["status"] for row in store.rows.values())))
    return SweepSummary(len(starts), reused, sum(map(bool, starts.values())), statuses)


def preview_sweep(
    sweep: Source, out: PathLike | None = None, *, runs_per_batch: int | None = None
) -> dict[str, Any]:
    """The runs, compilations and memory that `run_sweep` would need. Nothing is written.

    Args:
        sweep: A sweep file, or a dictionary with the same keys.
        out: A folder whose finished runs need not be counted.
        runs_per_batch: A cap on the runs held at once. Follows from the devices' memory.

    Examples:
        >>> sweep = {"env": "lock:horizon=2", "method": "ucbvi", "steps": 2000, "seeds": 2}
        >>> jaxpoac.sweep.preview_sweep(sweep | {"bonus": [0.3, 1]})["compilations"]
        1
    """
    saved = {} if out is None else hosts.lead(saved_points, out)
    plan, finished = make_plan(read_spec(sweep), runs_per_batch, None, saved), set()
    if out is not None and hosts.lead(Store(Path(out), plan).earlier_manifest):
        finished = set(hosts.lead(lambda: list(load_sweep(out).curves)))
    groups = [_preview(plan, group, finished) for group in plan.groups]
    return {
        "runs": sum(group["runs"] for group in groups),
        "to_run": sum(group["to_run"] for group in groups),
        "compilations": sum(group["to_run"] > 0 for group in groups),
        "bytes_per_device": max(group["bytes_per_device"] for group in groups),
        "groups": groups,
    }


def _preview(plan: Plan, group: Group, finished: set[str]) -> dict[str, Any]:
    manifest, layout = plan.manifest, group.layout
    points = (manifest["points"][name] for name in dict.fromkeys(run.point for run in group.runs))
    to_run = sum(run.name not in finished for run in group.runs)
    return {
        "points": [
            describe({key: used[key] for key in manifest["keys"] if key in used})
            for used in (point["settings"] for point in points)
        ],
        "runs": len(group.runs),
        "to_run": to_run,
        "batches": math.ceil(to_run / layout.size),
        "runs_per_batch": layout.size,
        "devices": len(layout.devices),
        "bytes_per_device": layout.device_bytes,
    }


def _labels(plan: Plan, run: Run) -> dict[str, Any]:
    settings = plan.manifest["points"][run.point]["settings"]
    return {"run": run.name, "seed": run.seed, "settings": dict(settings)}


def _batches(plan: Plan, starts: Mapping[str, int]) -> Iterator[tuple[Group, list[Run], int]]:
    left = [group for group in plan.groups if any(run.name in starts for run in group.runs)]
    for index, group in enumerate(left):
        if index and len(left) > _FEW_SHAPES:
            jax.clear_caches()
        by_round = defaultdict(list)
        for run in group.runs:
            if run.name in starts:
                by_round[starts[run.name]].append(run)
        for start, runs in sorted(by_round.items(), reverse=True):
            for first in range(0, len(runs), group.layout.size):
                yield group, runs[first : first + group.layout.size], start

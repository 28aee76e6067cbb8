"""One run, as a batch of one, with a folder that it can resume from."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, if_in_reach
from jaxpoac.core.pytrees import take
from jaxpoac.formats.files import checksum, locked, remove_drafts
from jaxpoac.formats.loading import scheme_of
from jaxpoac.formats.policies.files import load_policy
from jaxpoac.formats.runs import checkpoints
from jaxpoac.formats.runs.folders import (
    CHECKSUM,
    POLICY_FILE,
    RECORD_FILE,
    check_run_folder,
    read_run,
)
from jaxpoac.learn.history import HistoryRows
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result
from jaxpoac.runs import costs, hosts
from jaxpoac.runs.callbacks import Callback, RoundLog
from jaxpoac.runs.curves import ValueCurves
from jaxpoac.runs.engines.batch import ALL, Batch
from jaxpoac.runs.engines.layout import alone, on_host
from jaxpoac.runs.engines.table import engine_for
from jaxpoac.runs.experiment import Experiment
from jaxpoac.runs.identity import digest, identity
from jaxpoac.runs.outcomes import exact_value
from jaxpoac.runs.termination import deferring_sigterm

_CHECKPOINTS = f"checkpoint-{'[0-9a-f]' * 12}-*.npz"


def finished_record(folder: Path, run: str) -> dict[str, Any] | None:
    """The folder's `run.json`, if it holds this very run and no later one has begun there."""
    if any(folder.glob(_CHECKPOINTS)):
        return None
    record = if_in_reach(lambda: read_run(folder))
    return record if record and record["run"] == run else None


def saved_policy(folder: Path, record: dict[str, Any], env: Env) -> Any:
    """The policy that `record` describes, or None if its file has gone. Another is refused."""
    path, summary = folder / POLICY_FILE, record["summary"]
    if not path.exists():
        logging.getLogger("jaxpoac").warning("Missing, so its run is redone: %s", path)
        return None
    intact = CHECKSUM not in record or record[CHECKSUM] == checksum(path)
    policy = if_in_reach(lambda: load_policy(path, env)) if intact else None
    if policy is not None and CHECKSUM not in record and summary["value_is_exact"]:
        # Format 1 has no checksum, and the value stands in for one.
        found = exact_value(env, policy)
        intact = found is None or math.isclose(found, summary["value"], rel_tol=1e-5, abs_tol=1e-9)
    if policy is None or not intact:
        raise InputError(
            f"{path}: This file is damaged, or is not the policy that {RECORD_FILE} describes. "
            "Move it away, or pass `overwrite`, to redo the run."
        )
    return policy


def holds_run(folder: Path, run: str, overwrite: bool) -> bool:
    """Whether this run would be resumed from `folder`, or reused."""
    return _checkpoint(folder, run).exists() or (
        not overwrite and bool(finished_record(folder, run))
    )


def saved_batches(folder: Path) -> list[Any]:
    """Those of the runs that were begun or finished in `folder`."""
    settings = (if_in_reach(lambda: read_run(folder)) or {}).get("settings")
    finished = [settings.get("batch")] if isinstance(settings, dict) else []
    return [*finished, *map(checkpoints.saved_batch, folder.glob(_CHECKPOINTS))]


def _checkpoint(folder: Path, run: str) -> Path:
    return folder / f"checkpoint-{run}.npz"


@contextlib.contextmanager
def checkpoint_in(folder: Path, run: str, overwrite: bool) -> Iterator[Path]:
    """Hold `folder`, and give this run's checkpoint file, which goes once the block succeeds."""
    path = _checkpoint(folder, run)

    def hold() -> None:
        check_run_folder(folder, overwrite=overwrite or path.exists())
        held.enter_context(locked(folder))
        remove_drafts(folder)
        # The run that this one overwrites has no more claim to the folder.
        for other in set(folder.glob(_CHECKPOINTS)) - {path}:
            other.unlink()

    with contextlib.ExitStack() as held:
        hosts.lead(hold)
        with deferring_sigterm():
            yield path
            hosts.lead(path.unlink)


def run_single(
    experiment: Experiment,
    seed: int,
    watch: Callable[[Batch], None],
    checkpoint: Path | None,
    checkpoint_seconds: float,
    callback: Callback | None = None,
    begun: Callable[[Batch], Any] = lambda batch: None,
) -> tuple[Result, str, np.ndarray]:
    """The result of the key `jax.random.key(seed)`, the versions that ran, and its value curve.

    That curve is taken only for a run that is saved. `begun` is called before the first round.
    """
    learner, engine = on_host(experiment.learner), engine_for(experiment.learner)
    name, rows = "" if checkpoint is None else checkpoint.stem, HistoryRows.of(learner.budget)
    saved = None if checkpoint is None else _saved_state(checkpoint, learner)
    versions = checkpoints.versions_after(saved, learner.search.version)
    curves = ValueCurves([experiment.env], learner, [saved])

    def save(part: slice, round: int, state: Any) -> None:
        assert checkpoint is not None
        checkpoints.save_checkpoint(checkpoint, {name: versions}, round, state, curves.values)

    log = RoundLog(callback, [{"seed": seed}], rows.complete(saved.round if saved else 0))

    def watch_and_log(batch: Batch) -> None:
        watch(batch)
        log.catch_up(rows.complete(batch.round), batch.history)

    # Another library's environment, or a user's, may change while its name stays.
    program = None if scheme_of(experiment.settings.env) else digest(identity(experiment))
    with contextlib.closing(engine.batch(alone(learner, program), [learner], [seed])) as batch:
        if saved:
            batch.restore(saved.round, [leaf[None] for leaf in saved.leaves])
        elif checkpoint is not None:
            # This marks the folder as the run's own, whenever a kill comes.
            hosts.lead(save, ALL, 0, batch.state())
        begun(batch)
        if checkpoint is None:
            result = batch.finish(watch_and_log, None)
        else:
            result = batch.finish(watch_and_log, save, checkpoint_seconds, curves)
    return take(result, 0), versions, curves.values[0]


def _saved_state(path: Path, learner: Learner) -> checkpoints.Checkpoint | None:
    """The first process reads it, and every process gets it."""
    if not hosts.lead(path.exists):
        return None
    shapes, found = costs.state_shapes(learner), {}

    def read() -> tuple[int, str] | None:
        found.update(checkpoints.load_checkpoint(path, {path.stem: shapes}))
        return (found[path.stem].round, found[path.stem].versions) if found else None

    if (heading := hosts.lead(read)) is None:
        return None
    rows = hosts.broadcast_rows(lambda: found[path.stem].leaves, 1, shapes)
    values = found[path.stem].values if found else None
    return checkpoints.Checkpoint(heading[0], [leaf[0] for leaf in rows], heading[1], values)

"""One run, as a batch of one, with a folder that it can resume from."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import take
from jaxpoac.formats.checkpoints import load_checkpoint, save_checkpoint, versions_after
from jaxpoac.formats.files import locked, remove_drafts
from jaxpoac.formats.runs import (
    ADDED_FACTS,
    POLICY_FILE,
    RECORD_FILE,
    check_run_folder,
    read_record,
)
from jaxpoac.learn.results import Result
from jaxpoac.runs import costs
from jaxpoac.runs.batch import Batch
from jaxpoac.runs.callbacks import Callback, RoundLog
from jaxpoac.runs.curves import ValueCurves
from jaxpoac.runs.engines import engine_for
from jaxpoac.runs.experiment import Experiment
from jaxpoac.runs.layout import on_host

_CHECKPOINTS = f"checkpoint-{'[0-9a-f]' * 12}-*.npz"


def finished_record(folder: Path, run: str) -> dict[str, Any] | None:
    """The folder's `run.json`, if it holds this very run and no later one has begun there."""
    if any(folder.glob(_CHECKPOINTS)):
        return None
    with contextlib.suppress(InputError, KeyError):
        record = read_record(folder / RECORD_FILE)
        if record.get("run") == run and (folder / POLICY_FILE).exists():
            return record | {"summary": ADDED_FACTS | record["summary"]}
    return None


def holds_run(folder: Path, run: str, overwrite: bool) -> bool:
    """Whether this run would be resumed from `folder`, or reused."""
    return _checkpoint(folder, run).exists() or (
        not overwrite and bool(finished_record(folder, run))
    )


def _checkpoint(folder: Path, run: str) -> Path:
    return folder / f"checkpoint-{run}.npz"


@contextlib.contextmanager
def checkpoint_in(folder: Path, run: str, overwrite: bool) -> Iterator[Path]:
    """Hold `folder`, and give this run's checkpoint file, which goes once the block succeeds."""
    path = _checkpoint(folder, run)
    check_run_folder(folder, overwrite=overwrite or path.exists())
    with locked(folder):
        remove_drafts(folder)
        # The run that this one overwrites has no more claim to the folder.
        for other in set(folder.glob(_CHECKPOINTS)) - {path}:
            other.unlink()
        yield path
        path.unlink()


def run_single(
    experiment: Experiment,
    seed: int,
    watch: Callable[[Batch], None],
    checkpoint: Path | None,
    checkpoint_seconds: float,
    callback: Callback | None = None,
) -> tuple[Result, str, np.ndarray]:
    """The result of the key `jax.random.key(seed)`, the versions that ran, and its value curve.

    That curve is taken only for a run that is saved.
    """
    learner, engine = on_host(experiment.learner), engine_for(experiment.learner)
    name, saved = "" if checkpoint is None else checkpoint.stem, None
    if checkpoint is not None and checkpoint.exists():
        saved = load_checkpoint(checkpoint, {name: costs.state_shapes(learner)}).get(name)
    versions = versions_after(saved, learner.search.version)
    curves, save = ValueCurves([experiment.env], learner, [saved]), None
    if checkpoint is None:
        curves.marks = []
    else:
        save = functools.partial(
            save_checkpoint, checkpoint, {name: versions}, values=curves.values
        )
    log = RoundLog(callback, [{"seed": seed}], saved.round if saved else 0)

    def watch_and_log(batch: Batch) -> None:
        watch(batch)
        log.catch_up(batch.round, batch.history)

    with contextlib.closing(engine.batch(engine.lay_out([learner], 1), [learner], [seed])) as batch:
        if saved:
            batch.restore(saved.round, [leaf[None] for leaf in saved.leaves])
        elif save is not None:
            # This marks the folder as the run's own, whenever a kill comes.
            save(0, batch.state())
        result = batch.finish(watch_and_log, save, checkpoint_seconds, curves)
    return take(result, 0), versions, curves.values[0]

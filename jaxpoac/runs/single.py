"""One run, as a batch of one, with a folder that it can resume from."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import take
from jaxpoac.formats.checkpoints import load_checkpoint, save_checkpoint, versions_after
from jaxpoac.formats.files import locked, remove_drafts
from jaxpoac.formats.runs import (
    POLICY_FILE,
    RECORD_FILE,
    UNNAMED_ALGORITHM,
    check_run_folder,
    read_record,
)
from jaxpoac.learn.loop import Learner, LearnerState
from jaxpoac.learn.results import Result
from jaxpoac.runs import costs
from jaxpoac.runs.batch import Batch
from jaxpoac.runs.layout import lay_out, on_host

_CHECKPOINTS = f"checkpoint-{'[0-9a-f]' * 12}-*.npz"


def finished_record(folder: Path, run: str) -> dict[str, Any] | None:
    """The folder's `run.json`, if it holds this very run and no later one has begun there."""
    if any(folder.glob(_CHECKPOINTS)):
        return None
    with contextlib.suppress(InputError, KeyError):
        record = read_record(folder / RECORD_FILE)
        if record.get("run") == run and (folder / POLICY_FILE).exists():
            return record | {"summary": UNNAMED_ALGORITHM | record["summary"]}
    return None


@contextlib.contextmanager
def checkpoint_in(folder: Path, run: str, overwrite: bool) -> Iterator[Path]:
    """Hold `folder`, and give this run's checkpoint file, which goes once the block succeeds."""
    path = folder / f"checkpoint-{run}.npz"
    check_run_folder(folder, overwrite=overwrite or path.exists())
    with locked(folder):
        remove_drafts(folder)
        # The run that this one overwrites has no more claim to the folder.
        for other in set(folder.glob(_CHECKPOINTS)) - {path}:
            other.unlink()
        yield path
        path.unlink()


def run_single(
    learner: Learner,
    seed: int,
    watch: Callable[[Batch], None],
    checkpoint: Path | None,
    checkpoint_seconds: float,
) -> tuple[Result, str]:
    """What `learner.run(jax.random.key(seed))` returns, in NumPy, and the versions that ran."""
    learner = on_host(learner)
    batch = Batch(lay_out([learner], 1), [learner], [seed])
    if checkpoint is None:
        return take(batch.finish(watch, None), 0), str(learner.search.version)

    name, saved = checkpoint.stem, None
    if checkpoint.exists():
        saved = load_checkpoint(checkpoint, {name: costs.state_shapes(learner)}).get(name)
    versions = versions_after(saved, learner.search.version)

    def save(round: int, state: LearnerState) -> None:
        save_checkpoint(checkpoint, {name: versions}, round, state)

    if saved:
        batch.restore(saved.round, [leaf[None] for leaf in saved.leaves])
    else:
        # This marks the folder as the run's own, whenever a kill comes.
        save(0, batch.state())
    return take(batch.finish(watch, save, checkpoint_seconds), 0), versions

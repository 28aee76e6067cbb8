"""The state of unfinished runs, as numbered arrays with one row per run."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxpoac.core.errors import InputError
from jaxpoac.formats import archives
from jaxpoac.formats.files import FileError, naming


class Checkpoint(NamedTuple):
    """One run after `round` rounds."""

    round: int
    leaves: Sequence[np.ndarray]


def save_checkpoint(
    path: Path, runs: Sequence[str], round: int, leaves: Sequence[np.ndarray]
) -> None:
    arrays = {"run": list(runs), "round": round} | dict(zip(_keys(leaves), leaves, strict=True))
    archives.write_arrays(path, arrays, overwrite=True, durable=True, compress=False)


def load_checkpoint(path: Path, templates: Mapping[str, Sequence[Any]]) -> dict[str, Checkpoint]:
    """The file's runs that are among `templates`, which give each leaf's shape and dtype.

    A damaged file is named and deleted, and holds no run.
    """
    try:
        with naming(path):
            arrays, found = archives.read_arrays(path), {}
            archives.check_keys(arrays, ("run", "round"), list(arrays))
            for row, run in enumerate(arrays["run"].tolist()):
                if run in templates:
                    leaves = _leaves(arrays, templates[run])
                    found[run] = Checkpoint(int(arrays["round"]), [leaf[row] for leaf in leaves])
            return found
    except InputError as error:
        discard_damaged(path, error)
        return {}


def discard_damaged(path: Path, error: InputError) -> None:
    """Delete a file whose runs can be redone, unless it was the system that failed to read it."""
    if isinstance(error, FileError):
        raise error
    logging.getLogger("jaxpoac").warning("Damaged, so its runs are redone: %s", error)
    path.unlink()


def _leaves(arrays: archives.Arrays, template: Sequence[Any]) -> list[np.ndarray]:
    keys, runs = _keys(template), len(arrays["run"])
    stored = {key: (leaf.shape, leaf.dtype) for key, leaf in arrays.items() if "leaf" in key}
    wanted = [((runs, *leaf.shape), leaf.dtype) for leaf in template]
    if stored != dict(zip(keys, wanted, strict=True)):
        raise InputError("Its arrays do not fit this learner's state.")
    return [arrays[key] for key in keys]


def _keys(leaves: Sequence[Any]) -> list[str]:
    return [f"leaf_{index}" for index in range(len(leaves))]

"""From whatever users call LOG to a log."""

import contextlib
import dataclasses
import os
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpoac.core.checks import finite_array
from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.exact.episodes import PlayedEpisodes
from jaxpoac.formats import archives
from jaxpoac.formats.files import naming
from jaxpoac.formats.logs import tables
from jaxpoac.formats.logs.labels import numbered, with_first_as_zero
from jaxpoac.logs.log import Log

_MINARI = "minari:"


def load_log(source: Any, *, columns: tables.Columns = None) -> Log:
    """Recorded episodes, for `off_policy_value` and `fit_model`.

    Args:
        source: A `.csv`, `.tsv`, `.txt` or `.parquet` file, a data frame, what `play` returns, an
            `.npz` file of that, or `"minari:ID"`.
        columns: A table's names for its columns, as `{"action": "choice"}` or `"action=choice"`.

    Examples:
        >>> played = jaxpoac.play(jaxpoac.load("tiger", horizon=4), None, episodes=8)
        >>> jaxpoac.load_log(played).lengths.tolist()
        [4, 4, 4, 4, 4, 4, 4, 4]
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if hasattr(source, "columns"):
        log = tables.frame_log(source, columns)
    elif _is_table(name):
        with naming(name):
            log = tables.table_log(tables.read_table(Path(name)), columns)
    elif columns:
        raise InputError("`columns` has no effect, since this log is not a table.")
    elif isinstance(source, PlayedEpisodes):
        log = _played_log(*source[:5])
    elif name:
        with naming(name):
            log = (_minari_log if name.lower().startswith(_MINARI) else _saved_log)(name)
    else:
        raise InputError(f"A log is a path, a data frame or what `play` gives, not {source!r:.40}.")
    seen = with_first_as_zero(log.observation, log.starts)
    return _with_time_limit(dataclasses.replace(log, observation=seen))


def _with_time_limit(log: Log) -> Log:
    """Ends that crowd at the last step are a time limit's, and no chance that any step has."""
    longest = log.lengths == log.horizon
    usual = log.terminated[~longest].sum() / max(len(log.reward) - longest.sum(), 1) * longest.sum()
    if log.terminated[longest].sum() <= max(usual + 4 * usual**0.5 + 1, longest.sum() / 2):
        return log
    note = f"The ends at the last step, {log.horizon:,}, count as a time limit."
    return dataclasses.replace(log, terminated=log.terminated & ~longest, notes=(*log.notes, note))


def is_log(text: str) -> bool:
    """Whether what stands in the place of ENV is a LOG."""
    if text.lower().endswith(".npz"):
        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(text) as archive:
            return {"rewards.npy", "lengths.npy"} <= set(archive.namelist())
    # An environment's last option may name a table.
    is_file = os.path.exists(text) or "=" not in text
    return text.lower().startswith(_MINARI) or (_is_table(text) and is_file)


def _is_table(path: Any) -> bool:
    return Path(path).suffix.lower() in tables.SUFFIXES


def _saved_log(path: str) -> Log:
    if not path.lower().endswith(".npz"):
        raise InputError(f"A log's name ends in {', '.join(tables.SUFFIXES)} or .npz.")
    arrays = archives.read_arrays(path)

    def leaves(field: str) -> list[np.ndarray]:
        """In the order of a tree, whose tuples go by number."""
        paths = (name.split("/") for name in arrays if name.partition("/")[0] == field)
        order = sorted(paths, key=lambda path: [own.zfill(9 * own.isdecimal()) for own in path])
        return [arrays["/".join(path)] for path in order]

    fields = {field: leaves(field) for field in PlayedEpisodes._fields[:5]}
    if absent := [field for field, found in fields.items() if not found]:
        raise InputError(f"This file lacks {absent[0]!r}, so it holds no episodes.")
    observations, actions, *rest = fields.values()
    return _played_log(observations, actions, *(found[0] for found in rest))


def _played_log(
    observations: Any, actions: Any, rewards: Any, lengths: Any, terminated: Any
) -> Log:
    lengths = np.asarray(lengths)
    try:
        episode, step = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
        given = observations, actions, rewards
        steps = jax.tree.map(lambda leaf: np.asarray(leaf)[episode, step], given)
    except (IndexError, TypeError, ValueError):
        steps = None
    if steps is None or lengths.min() < 1 or np.shape(terminated) != lengths.shape:
        raise InputError("The episodes' arrays do not fit their lengths.")
    return _flat_log(steps, lengths, terminated)


def _minari_log(name: str) -> Log:
    """The dataset must be on this machine. Nothing is downloaded."""

    def arrays(own: Any) -> tuple:
        seen = jax.tree.map(lambda leaf: leaf[:-1], own.observations)
        return seen, own.actions, own.rewards, own.terminations[-1:], np.array([len(own.rewards)])

    try:
        dataset = require("minari", "minari").load_dataset(name[len(_MINARI) :], download=False)
        episodes = [arrays(own) for own in dataset.iterate_episodes() if len(own.rewards)]
    except (FileNotFoundError, ImportError, ValueError) as error:
        raise InputError(str(error)) from None
    if not episodes:
        raise InputError("This dataset has no episodes.")
    *steps, terminated, lengths = jax.tree.map(lambda *parts: np.concatenate(parts), *episodes)
    return _flat_log(steps, lengths, terminated)


def _flat_log(steps: Any, lengths: Any, terminated: Any) -> Log:
    observations, actions, rewards = steps
    rows = np.arange(1, len(rewards) + 1)

    def column(role: str, tree: Any) -> Any:
        if any(leaf.dtype.kind not in "biuf" for leaf in jax.tree.leaves(tree)):
            raise InputError(f"The {role}s must be numbers.")
        flat = [leaf.reshape(len(rows), -1) for leaf in jax.tree.leaves(tree)]
        return numbered(role, np.concatenate(flat, axis=1), rows, role)

    seen, taken = column("observation", observations), column("action", actions)
    episodes = np.asarray(lengths, int), np.asarray(terminated, bool)
    return Log(seen, taken, finite_array("rewards", rewards), None, rows, *episodes)

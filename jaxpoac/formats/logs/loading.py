"""From whatever users call LOG to a log."""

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
    is_path = isinstance(source, str | os.PathLike)
    if is_path and not os.fspath(source).lower().startswith(_MINARI) and _is_table(source):
        with naming(source):
            log = tables.table_log(tables.read_table(Path(source)), columns)
    elif hasattr(source, "columns"):
        log = tables.frame_log(source, columns)
    elif columns:
        raise InputError("`columns` has no effect, since this log is not a table.")
    elif isinstance(source, PlayedEpisodes):
        log = _played_log(*source[:5])
    elif not is_path:
        raise InputError(
            f"A log comes from a path, a data frame or `play`, not a {type(source).__name__}."
        )
    else:
        with naming(source):
            name = os.fspath(source)
            log = (
                _minari_log(name[len(_MINARI) :])
                if name.lower().startswith(_MINARI)
                else _saved_log(name)
            )
    return dataclasses.replace(log, observation=with_first_as_zero(log.observation, log.starts))


def is_log(text: str) -> bool:
    """Whether what stands in the place of ENV is a LOG."""
    if text.lower().endswith(".npz") and zipfile.is_zipfile(text):
        with zipfile.ZipFile(text) as archive:
            return {"rewards.npy", "lengths.npy"} <= set(archive.namelist())
    return text.lower().startswith(_MINARI) or (
        _is_table(text) and (os.path.exists(text) or "=" not in text)
    )


def _is_table(path: Any) -> bool:
    return Path(path).suffix.lower() in tables.SUFFIXES


def _saved_log(path: str) -> Log:
    if not path.lower().endswith(".npz"):
        raise InputError(f"A log's name ends in {', '.join(tables.SUFFIXES)} or .npz.")
    arrays = archives.read_arrays(path)

    def leaves(field: str) -> list[np.ndarray]:
        """In the order of a tree, whose tuples go by number."""
        paths = (name.split("/") for name in arrays if name.partition("/")[0] == field)
        order = sorted(
            paths, key=lambda path: [own.zfill(9) if own.isdecimal() else own for own in path]
        )
        return [arrays["/".join(path)] for path in order]

    fields = [leaves(field) for field in PlayedEpisodes._fields[:5]]
    if not all(fields):
        raise InputError(
            f"This file lacks {PlayedEpisodes._fields[fields.index([])]!r}, so it holds no episodes."
        )
    return _played_log(*fields[:2], *(own[0] for own in fields[2:]))


def _played_log(
    observations: Any, actions: Any, rewards: Any, lengths: Any, terminated: Any
) -> Log:
    shape, lengths = np.shape(rewards), np.asarray(lengths)
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves((observations, actions))]
    fits = (
        len(shape) == 2
        and lengths.shape == np.shape(terminated) == shape[:1]
        and lengths.dtype.kind in "iu"
    )
    fits = fits and all(
        leaf.ndim > 1 and len(leaf) == shape[0] and leaf.shape[1] >= shape[1] for leaf in leaves
    )
    if not (fits and len(lengths) and lengths.min() >= 1 and lengths.max() <= shape[1]):
        raise InputError("The episodes' arrays do not fit their `lengths`.")
    live = np.arange(shape[1]) < lengths[:, None]
    steps = jax.tree.map(
        lambda leaf: np.asarray(leaf)[:, : shape[1]][live], (observations, actions, rewards)
    )
    return _flat_log(*steps, lengths, terminated)


def _minari_log(name: str) -> Log:
    """The dataset must be on this machine. Nothing is downloaded."""
    try:
        dataset = require("minari", "minari").load_dataset(name, download=False)
        episodes = [
            (
                jax.tree.map(lambda leaf: leaf[:-1], own.observations),
                own.actions,
                own.rewards,
                own.terminations[-1:],
                np.array([len(own.rewards)]),
            )
            for own in dataset.iterate_episodes()
            if len(own.rewards)
        ]
    except (FileNotFoundError, ImportError, ValueError) as error:
        raise InputError(str(error)) from None
    if not episodes:
        raise InputError("This dataset has no episodes.")
    *steps, terminated, lengths = jax.tree.map(lambda *parts: np.concatenate(parts), *episodes)
    return _flat_log(*steps, lengths, terminated)


def _flat_log(observations: Any, actions: Any, rewards: Any, lengths: Any, terminated: Any) -> Log:
    rows = np.arange(1, len(rewards) + 1)

    def column(role: str, tree: Any) -> Any:
        if any(leaf.dtype.kind not in "biuf" for leaf in jax.tree.leaves(tree)):
            raise InputError(f"The {role}s must be numbers.")
        flat = [leaf.reshape(len(rows), -1) for leaf in jax.tree.leaves(tree)]
        return numbered(role, np.concatenate(flat, axis=1), rows, role)

    steps = (
        column("observation", observations),
        column("action", actions),
        finite_array("rewards", rewards),
    )
    return Log(*steps, None, rows, np.asarray(lengths, int), np.asarray(terminated, bool))

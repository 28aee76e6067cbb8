"""A sweep's folder. The batch files are the record, and `results.csv` is rebuilt from them."""

import csv
import hashlib
import io
import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxpoac.core.errors import InputError, if_in_reach
from jaxpoac.formats import archives
from jaxpoac.formats.files import FORMAT_VERSION, PathLike, atomic_write, checksum, naming
from jaxpoac.formats.runs.checkpoints import discard_damaged
from jaxpoac.formats.runs.folders import ADDED_FACTS, CHECKSUM, read_record, strict_json

MANIFEST_FILE, TABLE_FILE = "manifest.json", "results.csv"
BATCHES, CHECKPOINTS, POLICIES = "batches", "checkpoints", "policies"

OUTCOMES = (
    "seed",
    "value",
    "status",
    "value_is_exact",
    "estimate",
    "estimate_low",
    "estimate_high",
    "env_steps",
    "uniform_value",
    "reference_value",
    "run",
    *ADDED_FACTS,
)
"""The columns of `results.csv` that follow the settings."""
CURVES = (
    "env_steps",
    "optimistic_value",
    "measured_return",
    "standard_error",
    "survivors",
    "policy_value",
)
DIAGNOSTICS = (
    *("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction"),
    *("explained_variance", "grad_norm", "episode_length"),
)
"""The further curves of `actor_critic` and `ppo`."""
_STORED = (*OUTCOMES, "point", "policy_bytes", CHECKSUM)
_POINT = {"settings", "learning_rounds", "pairs"}

Row = dict[str, Any]


class SavedSweep(NamedTuple):
    """The finished runs of a sweep, ordered as in `results.csv`."""

    manifest: dict[str, Any]
    rows: list[Row]
    curves: dict[str, dict[str, np.ndarray]]
    """By a row's `run`, then by figure: one entry per row of its history."""


def load_sweep(folder: PathLike) -> SavedSweep:
    """Read a sweep's folder, even while it runs. Figures that do not apply are NaN.

    Args:
        folder: A sweep's output folder.

    Returns:
        The `manifest`, the `rows` of `results.csv`, and each run's `curves` by its name.

    Examples:
        >>> sweep = {"env": "lock:horizon=2", "method": "ucbvi", "steps": 2000, "seeds": 2}
        >>> summary = jaxpoac.sweep.run_sweep(sweep, "locks")
        >>> manifest, rows, curves = jaxpoac.sweep.load_sweep("locks")
        >>> rows[0]["status"], curves[rows[0]["run"]]["measured_return"].ndim
        ('ok', 1)
    """
    manifest = read_manifest(Path(folder))
    rows, curves = {}, {}
    for path in batch_files(Path(folder, BATCHES)):
        try:
            arrays = _read_batch(path)
        except InputError as error:
            raise InputError(f"{error} Run the sweep again to redo its runs.") from None
        for index, row in enumerate(_rows(arrays, manifest, path)):
            rows[row["run"]] = row
            curves[row["run"]] = {
                name: arrays[f"curve_{name}"][index]
                for name in (*CURVES, *DIAGNOSTICS)
                if f"curve_{name}" in arrays
            }
    return SavedSweep(manifest, _with_settings(manifest, rows.values()), curves)


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST_FILE
    if not path.exists():
        raise InputError(f"{folder}: This is not a sweep's folder: it has no {MANIFEST_FILE}.")
    manifest = read_record(path)
    if not {"keys", "points", "launches"} <= manifest.keys():
        raise InputError(f"{path}: This is not the manifest of a sweep.")
    points, lists = manifest["points"], (manifest.get(key) for key in ("keys", "seeds", "launches"))
    whole = isinstance(points, dict) and points and all(isinstance(own, list) for own in lists)
    if not whole or not all(
        isinstance(own, dict) and own.keys() >= _POINT for own in points.values()
    ):
        raise InputError(
            f"{path}: This file is damaged: it lacks the sweep's points or seeds. Restore it, or "
            "run the sweep in another folder."
        )
    return manifest


def saved_points(folder: PathLike) -> dict[str, Any]:
    """The name and the batch of each point that a folder holds, if it is a sweep's."""
    begun = os.path.exists(Path(folder, MANIFEST_FILE))
    points = read_manifest(Path(folder))["points"] if begun else {}
    return {name: point["settings"].get("batch") for name, point in points.items()}


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    with atomic_write(folder / MANIFEST_FILE, overwrite=True, durable=True) as file:
        file.write(f"{strict_json({'format_version': FORMAT_VERSION, **manifest})}\n".encode())


def batch_file(runs: Iterable[str]) -> str:
    return f"{hashlib.sha256(' '.join(runs).encode()).hexdigest()[:16]}.npz"


def batch_files(folder: Path) -> list[Path]:
    """Those named by `batch_file`. Any other file is the user's, and is left alone."""
    return sorted(folder.glob(f"{'[0-9a-f]' * 16}.npz"))


def policy_path(folder: Path, run: str) -> Path:
    return folder / POLICIES / f"{run}.npz"


def write_batch(folder: Path, rows: Sequence[Row], curves: Mapping[str, np.ndarray]) -> None:
    arrays = {key: np.array([row[key] for row in rows]) for key in _STORED}
    arrays |= {f"curve_{name}": curves[name] for name in (*CURVES, *DIAGNOSTICS) if name in curves}
    path = folder / BATCHES / batch_file(row["run"] for row in rows)
    archives.write_arrays(path, arrays, overwrite=True, durable=True)


def intact_rows(folder: Path, manifest: Mapping[str, Any]) -> dict[str, Row]:
    """The finished runs whose record and policy are both whole. Damage is named."""
    rows: dict[str, Row] = {}
    for path in batch_files(folder / BATCHES):
        try:
            arrays = _read_batch(path)
        except InputError as error:
            discard_damaged(path, error)
        else:
            rows |= {row["run"]: row for row in _rows(arrays, manifest, path)}
    for run in [run for run, row in rows.items() if not _is_intact(policy_path(folder, run), row)]:
        message = "Missing or damaged, so its run is redone: %s"
        logging.getLogger("jaxpoac").warning(message, policy_path(folder, run))
        del rows[run]
    return rows


def _is_intact(policy: Path, row: Row) -> bool:
    if row["policy_bytes"] != (policy.stat().st_size if policy.exists() else 0):
        return False
    if row[CHECKSUM]:
        return bool(row[CHECKSUM] == checksum(policy))
    # Format 1 has only the archive's own checksums. A failed run may have no policy.
    return not row["policy_bytes"] or bool(if_in_reach(lambda: archives.read_arrays(policy)))


def _with_settings(manifest: Mapping[str, Any], rows: Iterable[Row]) -> list[Row]:
    """Stored rows with their settings, in the sweep file's order and then by seed."""
    points = manifest["points"]
    order = {name: index for index, name in enumerate(points)}
    blank = dict.fromkeys(_setting_columns(manifest))
    return [
        blank | points[row["point"]]["settings"] | {key: row[key] for key in (*OUTCOMES, "point")}
        for row in sorted(rows, key=lambda row: (order[row["point"]], row["seed"]))
    ]


class Table:
    """`results.csv`. Each row is formatted once, however often the file is replaced."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any]) -> None:
        self._path, self._points = folder / TABLE_FILE, manifest["points"]
        self._columns = [*_setting_columns(manifest), *OUTCOMES, "format_version"]
        self._lines: dict[str, dict[int, bytes]] = {name: {} for name in self._points}

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            cells = {"format_version": FORMAT_VERSION, **self._points[row["point"]]["settings"]}
            self._lines[row["point"]][row["seed"]] = csv_line(map((cells | row).get, self._columns))
        with atomic_write(self._path, overwrite=True) as file:
            file.write(csv_line(self._columns))
            for by_seed in self._lines.values():
                file.writelines(by_seed[seed] for seed in sorted(by_seed))


def _setting_columns(manifest: Mapping[str, Any]) -> list[str]:
    used = (key for point in manifest["points"].values() for key in point["settings"])
    return list(dict.fromkeys([*manifest["keys"], *used]))


def csv_line(cells: Iterable[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, cells))
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        # A spreadsheet would run this as a formula.
        return f"'{value}"
    return None if isinstance(value, float) and math.isnan(value) else value


def _read_batch(path: Path) -> archives.Arrays:
    with naming(path):
        arrays = archives.read_arrays(path)
        if {"run", "curve_env_steps"} <= arrays.keys():
            facts = ADDED_FACTS | {CHECKSUM: ""}
            added = {key: np.full(arrays["run"].shape, fact) for key, fact in facts.items()}
            added["curve_policy_value"] = np.full(arrays["curve_env_steps"].shape, np.nan)
            arrays = added | arrays
        required, optional = ([f"curve_{name}" for name in own] for own in (CURVES, DIAGNOSTICS))
        archives.check_keys(arrays, [*_STORED, *required], optional)
        return arrays


def _rows(arrays: archives.Arrays, manifest: Mapping[str, Any], path: Path) -> list[Row]:
    if not set(arrays["point"].tolist()) <= manifest["points"].keys():
        raise InputError(f"{path}: This file belongs to another sweep. Move it away.")
    columns = (arrays[key].tolist() for key in _STORED)
    return [dict(zip(_STORED, cells, strict=True)) for cells in zip(*columns, strict=True)]

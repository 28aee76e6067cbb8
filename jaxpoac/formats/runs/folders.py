"""A saved run: a folder with `policy.npz` and `run.json`."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxpoac.core.errors import InputError
from jaxpoac.formats import files
from jaxpoac.formats.policies.files import save_policy
from jaxpoac.models.tabular import Names

POLICY_FILE = "policy.npz"
RECORD_FILE = "run.json"
CHECKSUM = "policy_checksum"
_SUMMARY = {"value", "value_is_exact", "estimate", "interval", "status", "env_steps", "seconds"}
_SUMMARY |= {"uniform_value", "reference_value", "best_in_grid", "pairs", "survivors", "model_used"}
ADDED_FACTS = {
    "algorithm": "",
    "algorithm_version": "1",
    "finalist": "",
    "interval_is_proven": False,
    "optimal_value": math.nan,
    "standard_error": math.nan,
    "value_episodes": 0,
    "return_range": math.nan,
}
"""Format 1 lacks these, format 2 the last four, and format 3 the last three.
All runs of format 1 are by version 1."""


def algorithm_record(result: Any, versions: str) -> dict[str, str]:
    return {
        "algorithm": result.algorithm,
        "algorithm_version": versions,
        "finalist": result.finalist,
    }


def policy_file(path: files.PathLike) -> Path:
    """`path`, or the policy in it if it is a run's folder."""
    return Path(path, POLICY_FILE) if os.path.isdir(path) else Path(path)


def check_run_folder(folder: files.PathLike, *, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that `save_run` could not or must not fill."""
    path = Path(folder).absolute()
    with files.naming(folder):
        nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
        if not nearest.is_dir():
            raise InputError(f"`out` needs a folder, and {nearest.name} is not one.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"`out` needs a folder to write in, and {nearest} is read-only.")
        if nearest == path and not overwrite and files.visible_files(path):
            raise InputError(
                f"`out` is not empty{_contents(path)}. Choose another folder, or pass `overwrite`."
            )


def _contents(folder: Path) -> str:
    if not (folder / RECORD_FILE).exists():
        return f", and its {RECORD_FILE} is missing" * (folder / POLICY_FILE).exists()
    try:
        if "log" in read_record(folder / RECORD_FILE):
            return ", and holds a policy from a log"
        read_run(folder)
    except files.OtherVersionError:
        return ", and holds a run of a newer jaxpoac"
    except InputError:
        return f", and its {RECORD_FILE} is damaged"
    return ", and holds a run with other settings"


def save_run(
    folder: files.PathLike,
    policy: Any,
    record: Mapping[str, Any],
    *,
    overwrite: bool = False,
    names: Names | None = None,
) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    # Nested, so that a failure with the policy leaves an earlier run's two files as they were.
    with files.atomic_write(Path(folder, RECORD_FILE), overwrite=overwrite, durable=True) as file:
        whole = {"format_version": files.FORMAT_VERSION, **record}
        # The room is taken first, so that a full disk stops this before the policy is replaced.
        file.write(f"{strict_json(whole | {CHECKSUM: '0' * 64})}\n".encode())
        file.seek(0)
        path = Path(folder, POLICY_FILE)
        save_policy(policy, path, overwrite=overwrite, names=names, from_log="log" in record)
        # The checkpoint goes next, so both files must be on the disk.
        with path.open("r+b") as written:
            os.fsync(written)
        file.write(strict_json(whole | {CHECKSUM: files.checksum(path)}).encode())


def read_run(folder: Path) -> dict[str, Any]:
    """A `run.json` that has all that `learn` wrote."""
    record = read_record(folder / RECORD_FILE)
    summary = record.get("summary")
    if not isinstance(summary, dict) or not summary.keys() >= _SUMMARY or "run" not in record:
        raise InputError(
            f"{folder / RECORD_FILE}: This file is damaged: it lacks the run's name or summary."
        )
    return record | {"summary": ADDED_FACTS | summary}


def read_record(path: files.PathLike) -> dict[str, Any]:
    """A versioned JSON object, such as `run.json` or a sweep's manifest."""
    with files.naming(path):
        try:
            record = json.loads(Path(path).read_bytes())
            version = int(record["format_version"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"This file is damaged, or not from jaxpoac ({error}).") from None
        files.check_version(version)
        return record


def strict_json(record: Mapping[str, Any]) -> str:
    """JSON with arrays as lists, and null for each number that is not finite."""
    return json.dumps(_plain(record), allow_nan=False)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""A saved run: a folder with `policy.npz` and `run.json`."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxpoac.core.errors import InputError
from jaxpoac.formats.files import (
    FORMAT_VERSION,
    PathLike,
    atomic_write,
    check_version,
    naming,
    visible_files,
)
from jaxpoac.formats.policies import save_policy
from jaxpoac.models.tabular import Names

POLICY_FILE = "policy.npz"
RECORD_FILE = "run.json"
ADDED_FACTS = {
    "algorithm": "",
    "algorithm_version": "1",
    "finalist": "",
    "interval_is_proven": False,
}
"""Format 1 lacks these. All of its runs are by the first version of their search."""


def algorithm_record(result: Any, versions: str) -> dict[str, str]:
    return {
        "algorithm": result.algorithm,
        "algorithm_version": versions,
        "finalist": result.finalist,
    }


def check_run_folder(folder: PathLike, *, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that `save_run` could not or must not fill."""
    path = Path(folder).absolute()
    with naming(folder):
        nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
        if not nearest.is_dir():
            raise InputError(f"`out` needs a folder, and {nearest.name} is not one.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"`out` needs a folder to write in, and {nearest} is read-only.")
        if nearest == path and not overwrite and visible_files(path):
            other = ", and holds a run with other settings" * (path / RECORD_FILE).exists()
            raise InputError(
                f"`out` is not empty{other}. Choose another folder, or pass `overwrite`."
            )


def save_run(
    folder: PathLike,
    policy: Any,
    record: Mapping[str, Any],
    *,
    overwrite: bool = False,
    names: Names | None = None,
) -> None:
    text = strict_json({"format_version": FORMAT_VERSION, **record})
    Path(folder).mkdir(parents=True, exist_ok=True)
    # Nested, so that a failure with the policy leaves an earlier run's two files as they were.
    with atomic_write(Path(folder, RECORD_FILE), overwrite=overwrite) as file:
        file.write(f"{text}\n".encode())
        save_policy(policy, Path(folder, POLICY_FILE), overwrite=overwrite, names=names)


def read_record(path: PathLike) -> dict[str, Any]:
    """A versioned JSON object, such as `run.json` or a sweep's manifest."""
    with naming(path):
        try:
            record = json.loads(Path(path).read_bytes())
            version = int(record["format_version"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"This file is damaged, or not from jaxpoac ({error}).") from None
        check_version(version)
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

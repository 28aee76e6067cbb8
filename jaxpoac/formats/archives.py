"""Versioned `.npz` archives of plain arrays, for models and policies alike."""

import dataclasses
import os
import zipfile
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from jaxpoac.core.errors import InputError, check_count, check_fits, unknown_name
from jaxpoac.formats.files import FORMAT_VERSION, PathLike, atomic_write, check_version
from jaxpoac.models.tabular import Names

Arrays = dict[str, np.ndarray]

NAME_KEYS = ("state_names", "action_names", "observation_names")


def write_arrays(
    path: PathLike,
    arrays: Mapping[str, Any],
    *,
    overwrite: bool,
    durable: bool = False,
    compress: bool = True,
) -> None:
    """Store the entries of `arrays` that are not None. List the required ones first."""
    # Damage to a zip's directory can hide its last members, so those must be ones that are missed.
    present = {key: arrays[key] for key in reversed(list(arrays)) if arrays[key] is not None}
    with atomic_write(path, overwrite=overwrite, durable=durable) as file:
        (np.savez_compressed if compress else np.savez)(
            file, format_version=FORMAT_VERSION, **present
        )


def read_arrays(path: PathLike, any_size: bool = False) -> Arrays:
    """Everything in the archive but its version. An archive without one is a user's own.

    With `any_size`, only what would expand past the file's own size is held to the memory limit.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if not any_size or size > os.fstat(file.fileno()).st_size:
                    check_fits("Its arrays", size, "The file is read whole.")
                arrays = {
                    name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                    for name in archive.namelist()
                }
        except InputError:
            raise
        # Damage surfaces from zipfile, zlib and NumPy's header parser under a dozen types.
        except Exception as error:
            raise InputError(
                f"This is not a readable .npz file of number and text arrays ({error})."
            ) from None
    check_version(stored_count(arrays, "format_version") or FORMAT_VERSION)
    arrays.pop("format_version", None)
    return arrays


def check_keys(arrays: Arrays, required: Collection[str], optional: Collection[str]) -> None:
    known = [*required, *optional]
    missing = " and ".join(repr(key) for key in required if key not in arrays)
    lacks = f"The file lacks {missing}. " if missing else ""
    for key in arrays:
        if key not in known:
            raise InputError(f"{lacks}{unknown_name('array', key, known)}")
    if missing:
        raise InputError(lacks.rstrip())


def stored_scalar(arrays: Arrays, key: str, default: Any = None) -> Any:
    if key not in arrays:
        return default
    if arrays[key].size != 1:
        raise InputError(f"{key} must be a single value, not an array of {arrays[key].shape}.")
    return arrays[key].item()


def stored_count(arrays: Arrays, key: str, minimum: int = 1) -> int | None:
    return check_count(key, stored_scalar(arrays, key), minimum) if key in arrays else None


def name_arrays(names: Names) -> dict[str, tuple[str, ...] | None]:
    return dict(zip(NAME_KEYS, dataclasses.astuple(names), strict=True))


def stored_names(arrays: Arrays) -> Names:
    for key in NAME_KEYS:
        if key in arrays and (arrays[key].ndim != 1 or arrays[key].dtype.kind != "U"):
            raise InputError(f"{key} must be a list of strings.")
    return Names(*(tuple(arrays[key].tolist()) if key in arrays else None for key in NAME_KEYS))

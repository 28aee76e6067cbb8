"""Model files: `.POMDP`, `.pomdpx` and `.npz`, told apart by their suffix in any letter case."""

from pathlib import Path
from typing import Any

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.exact.families.base import FileForm
from jaxpoac.exact.families.table import FAMILIES, family_of
from jaxpoac.formats import archives
from jaxpoac.formats.files import PathLike, atomic_write, naming
from jaxpoac.formats.models.pomdp_reader import parse_pomdp
from jaxpoac.formats.models.pomdp_writer import pomdp_lines
from jaxpoac.formats.models.pomdpx_reader import read_pomdpx

# Each word of a text becomes several Python objects.
_MEMORY_PER_BYTE = 40


def is_model_path(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".pomdp", ".pomdpx", ".npz")


def read_model(path: PathLike) -> Env:
    with naming(path):
        if not _is_archive(path):
            size = Path(path).stat().st_size
            what = f"Reading {size / 1e6:,.0f} MB of text"
            check_fits(what, _MEMORY_PER_BYTE * size, "An .npz file of the model needs far less.")
            if Path(path).suffix.lower() == ".pomdpx":
                return read_pomdpx(path)
            # Old files have comments in any encoding; only comments may hold such bytes.
            return parse_pomdp(Path(path).read_text(encoding="utf-8-sig", errors="replace"))
        arrays = archives.read_arrays(path)
        form = _form_of(arrays)
        own = (*form.required, *form.optional)
        shared = ("discount", "horizon", *(archives.NAME_KEYS if form.named else ()))
        archives.check_keys(arrays, form.required, (*form.optional, *shared))
        return form.build(
            **{key: arrays[key] for key in own if key in arrays},
            discount=archives.stored_scalar(arrays, "discount", 1.0),
            horizon=archives.stored_count(arrays, "horizon"),
            **({"names": archives.stored_names(arrays)} if form.named else {}),
        )


def read_candidates(folder: Path, horizon: int | None) -> dict[Path, Any]:
    with naming(f"`candidates` {folder}"):
        # Hidden files are the system's, such as the ._ twins that macOS leaves.
        visible = (path for path in folder.iterdir() if not path.name.startswith("."))
        if not (paths := sorted(filter(is_model_path, visible))):
            raise InputError("This folder holds no model file.")
    models = {path: read_model(path) for path in paths}
    for path, model in models.items():
        with naming(path):
            models[path] = model if horizon is None else family_of(model).with_horizon(horizon)
    return models


def save_model(model: Env, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a tabular model or an LQG, or refuse if the format cannot hold all of it.

    Args:
        model: A model whose tables or matrices are known.
        path: Ends in `.POMDP` or `.npz`.
        overwrite: Whether to replace a file that exists.

    Examples:
        >>> tiger = jaxpoac.load("tiger", horizon=4)
        >>> jaxpoac.save_model(tiger, "tiger.POMDP")
        >>> jaxpoac.load("tiger.POMDP").horizon
        4
    """
    with naming(path):
        as_archive = _is_archive(path)
        if Path(path).suffix.lower() == ".pomdpx":
            raise InputError("POMDPX is read but not written. Use .npz or .POMDP.")
    family = family_of(model)
    if as_archive and family.file_form:
        arrays = {**family.arrays(), "discount": model.discount, "horizon": model.horizon}
        arrays |= archives.name_arrays(family.names) if family.file_form.named else {}
        archives.write_arrays(path, arrays, overwrite=overwrite)
    elif not as_archive and (tables := family.as_dynamics()) is not None:
        with atomic_write(path, overwrite=overwrite) as file:
            file.writelines(f"{line}\n".encode() for line in pomdp_lines(tables))
    elif family.file_form:
        raise InputError(f"A .POMDP file cannot hold this {type(model).__name__}. Use .npz.")
    else:
        raise InputError(
            f"A {type(model).__name__} cannot be saved in this form. Tabular models and LQGs can."
        )


def _form_of(arrays: archives.Arrays) -> FileForm:
    """The form that a file is meant to have, even if some arrays are missing or misspelt."""
    present = {key.casefold() for key in arrays}

    def fit(form: FileForm) -> tuple[bool, int]:
        own = {key.casefold() for key in (*form.required, *form.optional)}
        return arrays.keys() >= set(form.required), len(own & present)

    return max((family.file_form for family in FAMILIES.values() if family.file_form), key=fit)


def _is_archive(path: PathLike) -> bool:
    if not is_model_path(path):
        raise InputError("A model file's name ends in .POMDP, .pomdpx or .npz.")
    return Path(path).suffix.lower() == ".npz"

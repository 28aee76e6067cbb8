"""Model files: `.POMDP` and `.npz`, told apart by their suffix in any letter case."""

from pathlib import Path

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.formats import archives
from jaxpoac.formats.files import PathLike, atomic_write, naming
from jaxpoac.formats.lqg import holds_lqg, lqg_arrays, lqg_from_arrays
from jaxpoac.formats.pomdp_reader import parse_pomdp
from jaxpoac.formats.pomdp_writer import pomdp_lines
from jaxpoac.models.lqg import LQG
from jaxpoac.models.tabular import Tabular, make_tabular

_TABLES = ("transition", "emission", "reward", "start")
# Each word of a text becomes several Python objects.
_MEMORY_PER_BYTE = 40


def is_model_path(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".pomdp", ".npz")


def read_model(path: PathLike) -> Tabular | LQG:
    with naming(path):
        if not _is_archive(path):
            size = Path(path).stat().st_size
            what = f"Reading {size / 1e6:,.0f} MB of text"
            check_fits(what, _MEMORY_PER_BYTE * size, "An .npz file of the model needs far less.")
            # Old files have comments in any encoding; only comments may hold such bytes.
            return parse_pomdp(Path(path).read_text(encoding="utf-8-sig", errors="replace"))
        arrays = archives.read_arrays(path)
        if holds_lqg(arrays):
            return lqg_from_arrays(arrays)
        archives.check_keys(arrays, _TABLES, ("discount", "horizon", *archives.NAME_KEYS))
        return make_tabular(
            *(arrays[table] for table in _TABLES),
            discount=archives.stored_scalar(arrays, "discount", 1.0),
            horizon=archives.stored_count(arrays, "horizon"),
            names=archives.stored_names(arrays),
        )


def save_model(model: Env, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a tabular model or an LQG, or refuse if the format cannot hold all of it."""
    if not isinstance(model, Tabular | LQG):
        kind = type(model).__name__
        raise InputError(f"Only tabular models and LQGs can be saved, not a {kind}.")
    with naming(path):
        as_archive = _is_archive(path)
    if isinstance(model, LQG):
        if not as_archive:
            raise InputError("A .POMDP file cannot hold an LQG. Use .npz.")
        archives.write_arrays(path, lqg_arrays(model), overwrite=overwrite)
    elif as_archive:
        fields = {field: getattr(model, field) for field in (*_TABLES, "discount", "horizon")}
        archives.write_arrays(path, fields | archives.name_arrays(model.names), overwrite=overwrite)
    else:
        with atomic_write(path, overwrite=overwrite) as file:
            file.writelines(f"{line}\n".encode() for line in pomdp_lines(model))


def _is_archive(path: PathLike) -> bool:
    if not is_model_path(path):
        raise InputError("A model file's name ends in .POMDP or .npz.")
    return Path(path).suffix.lower() == ".npz"

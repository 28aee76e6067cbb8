"""Model files: `.POMDP` and `.npz`, told apart by their suffix in any letter case."""

from pathlib import Path

from jaxpoac.envs.base import Env
from jaxpoac.envs.tabular import Tabular, make_tabular
from jaxpoac.errors import InputError
from jaxpoac.formats import archives
from jaxpoac.formats.files import PathLike, atomic_write, naming
from jaxpoac.formats.pomdp_reader import parse_pomdp
from jaxpoac.formats.pomdp_writer import pomdp_lines

_TABLES = ("transition", "emission", "reward", "start")


def is_model_path(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".pomdp", ".npz")


def read_model(path: PathLike) -> Tabular:
    with naming(path):
        if not _is_archive(path):
            # Old files have comments in any encoding; only comments may hold such bytes.
            return parse_pomdp(Path(path).read_text(encoding="utf-8-sig", errors="replace"))
        arrays = archives.read_arrays(path)
        archives.check_keys(arrays, _TABLES, ("discount", "horizon", *archives.NAME_KEYS))
        return make_tabular(
            *(arrays[table] for table in _TABLES),
            discount=archives.stored_scalar(arrays, "discount", 1.0),
            horizon=archives.stored_count(arrays, "horizon"),
            names=archives.stored_names(arrays),
        )


def save_model(model: Env, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a tabular model, or refuse if the format cannot hold all of it."""
    if not isinstance(model, Tabular):
        raise InputError(f"Only tabular models can be saved, not a {type(model).__name__}.")
    with naming(path):
        as_archive = _is_archive(path)
    if as_archive:
        fields = {field: getattr(model, field) for field in (*_TABLES, "discount", "horizon")}
        archives.write_arrays(path, fields | archives.name_arrays(model.names), overwrite=overwrite)
    else:
        with atomic_write(path, overwrite=overwrite) as file:
            file.writelines(f"{line}\n".encode() for line in pomdp_lines(model))


def _is_archive(path: PathLike) -> bool:
    if not is_model_path(path):
        raise InputError("A model file's name ends in .POMDP or .npz.")
    return Path(path).suffix.lower() == ".npz"

"""Policy files: `.npz` archives whose `kind` says how to read the rest."""

from collections.abc import Callable

import numpy as np

from jaxpoac.classes.policies import Mixture, TablePolicy
from jaxpoac.classes.windows import Windows, windows_of_table
from jaxpoac.envs.base import Env
from jaxpoac.envs.checks import check_distributions, check_shape, finite_array
from jaxpoac.envs.tabular import Names, Tabular
from jaxpoac.errors import InputError, unknown_name
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.formats.files import PathLike, naming

_WINDOW_KEYS = ("observations", "actions", "memory")


def save_policy(
    policy: TablePolicy | Mixture,
    path: PathLike,
    *,
    overwrite: bool = False,
    names: Names | None = None,
) -> None:
    """Write one policy. `names` are the model's, kept for whoever reads the file."""
    table = policy.components if isinstance(policy, Mixture) else policy
    if not isinstance(table, TablePolicy):
        raise InputError(f"A {type(table).__name__} cannot be saved as a policy.")
    kind = "mixture" if isinstance(policy, Mixture) else "table"
    arrays: dict[str, object] = {"kind": kind, "probs": table.probs}
    arrays |= {key: getattr(table.windows, key) for key in _WINDOW_KEYS}
    arrays |= archives.name_arrays(names or Names())
    present = {key: np.asarray(value) for key, value in arrays.items() if value is not None}
    # A batch of results or a table of NaNs is refused now, not on the day that it is read.
    _KINDS[kind](present, None)
    archives.write_arrays(path, present, overwrite=overwrite)


def load_policy(path: PathLike, env: Env | None = None) -> TablePolicy | Mixture:
    """Read a policy, checked against `env`. A file with nothing but `probs` needs `env`."""
    with naming(path):
        arrays = archives.read_arrays(path)
        kind = str(archives.stored_scalar(arrays, "kind", "table"))
        if kind not in _KINDS:
            raise unknown_name("kind of policy", kind, _KINDS)
        policy = _KINDS[kind](arrays, env)
        if isinstance(env, Tabular):
            _check_name_order(archives.stored_names(arrays), env.names)
        return policy


def _table(arrays: Arrays, env: Env | None, layout: str = "H W A") -> TablePolicy:
    archives.check_keys(arrays, ["probs"], ("kind", *_WINDOW_KEYS, *archives.NAME_KEYS))
    observations, actions = (_size(arrays, env, key) for key in ("observations", "actions"))
    probs = finite_array("probs", arrays["probs"])
    count = check_shape("probs", probs, {"A": actions}, layout)["W"]
    check_distributions("probs", probs)
    windows = windows_of_table(count, observations, actions)
    memory = archives.stored_count(arrays, "memory", minimum=0)
    if memory is not None and memory != windows.memory:
        # Only with one action and one observation do all memory lengths share a table size.
        if observations * actions > 1:
            raise InputError(f"memory is {memory}, but probs is a table for {windows.memory}.")
        windows = Windows(observations, actions, memory)
    # Left in NumPy, where a user's float64 table keeps its digits.
    stored = arrays["probs"] if arrays["probs"].dtype == np.float32 else probs
    return TablePolicy(stored, windows)  # type: ignore[arg-type]


_KINDS: dict[str, Callable[[Arrays, Env | None], TablePolicy | Mixture]] = {
    "table": _table,
    "mixture": lambda arrays, env: Mixture(_table(arrays, env, "N H W A")),
}


def _size(arrays: Arrays, env: Env | None, key: str) -> int:
    stored = archives.stored_count(arrays, key)
    size = stored if env is None else getattr(env, key)
    if size is None:
        raise InputError(f"The file does not count its {key}. Pass the environment as env=.")
    if not isinstance(size, int):
        raise InputError(f"A policy table needs discrete {key}, not vectors of shape {size}.")
    if stored not in (None, size):
        raise InputError(f"The policy is for {stored} {key}, but the environment has {size}.")
    return size


def _check_name_order(stored: Names, current: Names) -> None:
    """Tables go by position, so a model that lists the same names in another order is not it."""
    for field in ("actions", "observations"):
        before, now = getattr(stored, field) or (), getattr(current, field) or ()
        if before != now and set(before) == set(now):
            raise InputError(
                f"The policy lists the {field} as {', '.join(before)}, "
                f"but the environment lists them as {', '.join(now)}."
            )

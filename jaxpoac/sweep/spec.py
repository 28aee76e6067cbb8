"""Reading a sweep file into its points: one choice from each axis."""

import itertools
import math
import numbers
import os
import tomllib
import typing
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxpoac.core.errors import InputError, check_count, check_seed, unknown_name
from jaxpoac.envs.base.options import split_options
from jaxpoac.envs.tasks.table import TASKS, task_name
from jaxpoac.envs.users.code import split_name
from jaxpoac.formats.counts import parse_count
from jaxpoac.formats.files import PathLike, naming
from jaxpoac.formats.loading import scheme_of
from jaxpoac.runs.experiment import Settings

_MOST_RUNS = 1_000_000
_OPTION, _OWN_SEED = "task.", "run"
_TYPES = {
    name: typing.get_args(hint) or (hint,) for name, hint in typing.get_type_hints(Settings).items()
}
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}

Point = dict[str, Any]
"""Values by key. A task's option has the key `task.NAME`."""


class Spec(NamedTuple):
    points: list[Point]
    seeds: Sequence[int]
    folder: Path
    """Where relative paths start."""


def read_spec(source: PathLike | Mapping[str, Any]) -> Spec:
    if isinstance(source, Mapping):
        return _spec(source, Path())
    with naming(source):
        try:
            document = tomllib.loads(Path(source).read_text("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"This is not TOML in UTF-8: {error}.") from None
        return _spec(document, Path(source).parent)


def settings_of(point: Point, seed: int, folder: Path) -> Settings:
    """What `learn` would be given for this run."""
    given = {key: value for key, value in point.items() if key in _TYPES}
    options = [
        f"{key.removeprefix(_OPTION)}={seed if value == _OWN_SEED else value}"
        for key, value in point.items()
        if key.startswith(_OPTION)
    ]
    env = given["env"]
    if not scheme_of(env) and task_name(env) not in TASKS:
        if options:
            raise InputError(f"task options need a named task, and {env!r} is not one.")
        given["env"] = _located(env, folder)
    else:
        name, own = split_options(env) if scheme_of(env) else env.partition(":")[::2]
        if task_name(env) == "python":
            name = f"python:{_located_function(name.partition(':')[2], folder)}"
        if options or task_name(env) == "python":
            listed = ",".join(filter(None, [own, *options]))
            given["env"] = f"{name.removesuffix(':')}:{listed}".removesuffix(":")
    given |= {key: _located(given[key], folder) for key in ("candidates", "init") if key in given}
    return Settings(**given)


def _located_function(text: str, folder: Path) -> str:
    module, function = split_name(text)
    return f"{_located(module, folder) if module.endswith('.py') else module}:{function}"


def has_fresh_task(point: Point) -> bool:
    """Whether each seed draws a task of its own."""
    return point.get(f"{_OPTION}seed") == _OWN_SEED


def typed(key: str, value: Any, env: str) -> Any:
    """`value` in the type of the setting `key`. Numbers may be text, as in "150k"."""
    if key.startswith(_OPTION):
        if key == f"{_OPTION}seed" and str(value).strip().lower() == _OWN_SEED:
            return _OWN_SEED
        return _option(key, value, env)
    if key not in _TYPES:
        raise _unknown_key(key)
    return _converted(key, value, _TYPES[key])


def describe(point: Point) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())


def _spec(document: Mapping[str, Any], folder: Path) -> Spec:
    shared = _flattened(document)
    seeds, cases = _seeds(shared), shared.pop("case", [{}])
    if not isinstance(cases, list) or not cases or not all(isinstance(c, Mapping) for c in cases):
        raise InputError("case must be a list of tables, each headed [[case]].")
    grids = [_axes(shared | _flattened(case)) for case in cases]
    runs = len(seeds) * sum(math.prod(map(len, grid.values())) for grid in grids)
    if runs > _MOST_RUNS:
        raise InputError(f"This sweep has {runs:,} runs, past the limit of {_MOST_RUNS:,}.")
    points = [
        _typed_point(dict(zip(grid, choice, strict=True)))
        for grid in grids
        for choice in itertools.product(*grid.values())
    ]
    return Spec(points, seeds, folder)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        key = prefix + str(name).strip().lower().replace("-", "_")
        nested = key == "task" and isinstance(value, Mapping)
        if key == "task" and not nested:
            raise InputError("task holds options, as in task.noise = 0.3. Name the task in env.")
        entries = _flattened(value, _OPTION) if nested else {key: value}
        if repeated := flat.keys() & entries.keys():
            raise InputError(f"The key {min(repeated)} is given twice.")
        flat |= entries
    return flat


def _seeds(table: dict[str, Any]) -> Sequence[int]:
    """Take `seeds`, or `seed` as `learn` spells it, out of the table."""
    if "seed" in table and "seeds" in table:
        raise InputError("Give seed or seeds, not both.")
    given = _listed("seed", table.pop("seed")) if "seed" in table else table.pop("seeds", 1)
    if not _is_list(given):
        return range(check_count("seeds", _converted("seeds", given, (int,)), 1, _MOST_RUNS))
    seeds = [check_seed("Each of seeds", seed) for seed in _listed("seeds", given)]
    seed, times = Counter(seeds).most_common(1)[0]
    if times > 1:
        raise InputError(f"seeds lists {seed} twice.")
    return seeds


def _axes(table: Mapping[str, Any]) -> dict[str, list[Any]]:
    if table.keys() & {"seed", "seeds", "case"}:
        raise InputError("A [[case]] holds settings only. Put seeds above the first one.")
    axes = {key: list(_listed(key, table[key])) for key in table}
    if unknown := [key for key in axes if key not in _TYPES and not key.startswith(_OPTION)]:
        raise _unknown_key(unknown[0])
    if "env" not in axes:
        raise InputError('A sweep needs env, as in env = "lock:horizon=12".')
    return axes


def _unknown_key(key: str) -> InputError:
    return unknown_name("key", key, [*_TYPES, "seeds", "task", "case"])


def _typed_point(point: Point) -> Point:
    env = _converted("env", point["env"], (str,))
    return {key: typed(key, value, env) for key, value in point.items()}


def _option(key: str, value: Any, env: str) -> Any:
    """A named task's options are numbers. Other environments also take truth values and text."""
    if not scheme_of(env) or not isinstance(value, bool | str):
        # A user's function may tell 2.0 from 2.
        kept = isinstance(value, float) and task_name(env) in ("python", "gymnasium")
        return float(value) if kept else _converted(key, value, (int, float))
    if "," in str(value):
        raise InputError(f"{key} cannot hold a comma, as {value!r} does.")
    # gymnax's text has always been read as a number where it is one, and names its runs so.
    if task_name(env) == "gymnax" and isinstance(value, str):
        return _converted(key, value, (int, float, str))
    return value


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _listed(key: str, value: Any) -> Iterable[Any]:
    if not _is_list(value):
        return [value]
    if not len(value):
        raise InputError(f"{key} is an empty list, which leaves nothing to run.")
    return np.asarray(value).tolist() if hasattr(value, "ndim") else value


def _converted(key: str, given: Any, types: tuple[type, ...]) -> Any:
    value = os.fspath(given) if isinstance(given, os.PathLike) else given
    if isinstance(value, str) and {int, float} & {*types}:
        value = _number_in(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        if int in types and math.isfinite(value) and value % 1 == 0:
            return math.floor(value)
        if float in types:
            return float(value)
    elif value is not None and type(value) in types:
        return value
    wanted = " or ".join(name for kind, name in _TYPE_NAMES.items() if kind in types)
    raise InputError(f"{key} must be {wanted}, or a list of such, not {given!r}.")


def _number_in(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        count = parse_count(text)
        return text if count is None else count


def _located(text: str, folder: Path) -> str:
    """A path beside the sweep file, or else in the working directory."""
    here = os.path.expanduser(text)
    beside = os.path.join(folder, here)
    if not os.path.exists(beside):
        return here
    if os.path.exists(here) and not os.path.samefile(here, beside):
        raise InputError(f"{text} could be {beside} or ./{here}. Give its full path.")
    return beside

"""A policy graph as pomdp-solve's `.pg`, or as the arrays of an `.npz` file."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jaxpoac.core.checks import check_shape
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.exact.families import family_of
from jaxpoac.exact.graphs import values_by_start
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.formats.files import PathLike
from jaxpoac.policies.graphs import GraphPolicy

_ARRAYS = {"node_actions": "N", "successors": "N O", "first_nodes": "O"}
_IMPOSSIBLE = ("-", "x", "-1")


def graph_arrays(policy: GraphPolicy) -> Arrays:
    fields = {key: getattr(policy, key) for key in (*_ARRAYS, "actions", "horizon")}
    return {key: np.asarray(field, np.int32) for key, field in fields.items() if field is not None}


def graph_from_arrays(arrays: Arrays, env: Env | None) -> GraphPolicy:
    archives.check_keys(arrays, [*_ARRAYS, "actions"], ("kind", "horizon", *archives.NAME_KEYS))
    sizes: Any = {"A": archives.stored_count(arrays, "actions")}
    for key, axes in _ARRAYS.items():
        sizes, own = check_shape(key, arrays[key], sizes, axes), arrays[key]
        limit = sizes["A" if key == "node_actions" else "N"]
        if own.dtype.kind not in "iu" or own.min() < 0 or own.max() >= limit:
            raise InputError(f"{key} holds something other than indices from 0 to {limit - 1}.")
    for key, own in (("actions", sizes["A"]), ("observations", sizes["O"])):
        if env is not None and own != (wanted := getattr(env, key)):
            raise InputError(f"The policy is for {own} {key}, but the environment has {wanted}.")
    fields: Any = *map(arrays.get, _ARRAYS), sizes["A"], archives.stored_count(arrays, "horizon")
    return GraphPolicy(*fields)


def holds_graph(path: PathLike) -> bool:
    """Its lines have a node, an action and successors. Vectors begin with an action alone."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        words = file.read(4096).strip().partition("\n")[0].split()
    suffix = Path(path).suffix.lower()
    return suffix == ".pg" or (suffix != ".alpha" and len(words) > 2 and words[0].isdecimal())


def read_graph(path: PathLike, env: Env | None) -> GraphPolicy:
    """The file names no first node, so it is the one that is worth most."""
    if env is None or (model := family_of(env).as_dynamics()) is None:
        raise InputError("A policy graph needs a tabular model, to choose its first node.")
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = [(place, words) for place, line in enumerate(file, 1) if (words := line.split())]
    rows = np.full((len(lines), 2 + model.observations), -1)
    numbers = {str(number): number for number in range(max(len(lines), model.actions))}
    for place, words in lines:
        # What cannot be observed needs no successor.
        later = [words[0] if word.lower() in _IMPOSSIBLE else word for word in words[2:]]
        row = [numbers.get(word, -1) for word in (*words[:2], *later)]
        if len(row) != rows.shape[1] or not 0 <= row[1] < model.actions:
            raise InputError(
                f"line {place}: Expected a node, an action from 0 to {model.actions - 1} and "
                f"{model.observations} successors, not {' '.join(words)[:40]!r}."
            )
        if min(row) < 0 or max(row[:1] + row[2:]) >= len(lines) or rows[row[0], 0] >= 0:
            raise InputError(
                f"line {place}: The nodes must run from 0 to {len(lines) - 1}, each with one line. "
                "If pomdp-solve stopped before it converged, its graph leads into that of the "
                "epoch before. Use its .alpha file."
            )
        rows[row[0]] = row
    policy = GraphPolicy(rows[:, 1], rows[:, 2:], 0 * rows[0, 2:], model.actions, None)
    first = values_by_start(model, policy, rows[:, 0]).argmax(axis=0)
    return dataclasses.replace(policy, first_nodes=first)

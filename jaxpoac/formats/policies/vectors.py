"""Other solvers' policy files: pomdp-solve's `.alpha` and SARSOP's `.policy`, by any name.

Both list vectors over the states, each with an action. Neither holds the model.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.exact.discounted.blocks import Blocks, Points, cut_into_blocks
from jaxpoac.exact.discounted.linear import with_whole_rows
from jaxpoac.exact.discounted.policies import belief_policy, least_value
from jaxpoac.exact.families import family_of
from jaxpoac.formats import xml_files
from jaxpoac.formats.files import FORMAT_VERSION, PathLike, atomic_write, check_version, naming
from jaxpoac.models.sparse import sparse_form
from jaxpoac.policies.beliefs import BeliefPolicy

SUFFIXES = (".alpha", ".policy")
_BYTES_PER_NUMBER = 20


class _Vector(NamedTuple):
    action: int
    part: int
    """Which run of states the numbers are for: a value of the fully observed variables."""
    numbers: Float[np.ndarray, " Y"]


def names_vectors(path: PathLike) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def holds_vectors(path: PathLike) -> bool:
    """Or else an archive. Solvers and their wrappers use many names, so the contents decide."""
    if Path(path).suffix.lower() == ".npz" or (first := _first_letter(path)) == b"P":
        return False
    if not (first == b"<" or first.isdigit() or names_vectors(path)):
        raise InputError(
            "This is not a policy: neither an .npz archive, nor SARSOP's XML, nor the vectors "
            "or the graph of pomdp-solve."
        )
    return True


def _first_letter(path: PathLike) -> bytes:
    """Past blanks and a byte-order mark. An archive's is P."""
    with open(path, "rb") as file:
        return file.read(4096).lstrip(b"\0\t\n\r \xef\xbb\xbf\xfe\xff")[:1]


def write_vectors(policy: BeliefPolicy, path: PathLike, overwrite: bool) -> None:
    as_xml = Path(path).suffix.lower() == ".policy"
    parts = policy.memory.visible if as_xml else 1
    length = policy.memory.state_count // parts
    with naming(path):
        what = f"{len(policy.blocks):,} vectors of {length:,} numbers"
        check_fits(what, _BYTES_PER_NUMBER * len(policy.blocks) * length, "Use .npz.")
    rows = (
        (action, part, " ".join(map(repr, numbers.tolist())))
        for action, part, numbers in _vectors_of(policy, length)
    )
    lines: Iterator[str] | list[str] = (f"{action}\n{text}\n" for action, _, text in rows)
    if as_xml:
        lines = [
            '<?xml version="1.0" encoding="ISO-8859-1"?>',
            f'<Policy version="0.1" type="value" jaxpoacFormat="{FORMAT_VERSION}">',
            f'<AlphaVector vectorLength="{length}" numObsValue="{parts}" '
            f'numVectors="{sum(1 for _ in _vectors_of(policy, length))}">',
            *(f'<Vector action="{a}" obsValue="{part}">{text} </Vector>' for a, part, text in rows),
            "</AlphaVector>\n</Policy>",
        ]
    with atomic_write(path, overwrite=overwrite) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


def _vectors_of(policy: Any, length: int) -> Iterator[_Vector]:
    count, members = policy.memory.state_count, np.asarray(policy.memory.states)
    blocks, actions = np.asarray(policy.blocks), np.asarray(policy.actions).tolist()
    for block, action, row in zip(blocks, actions, np.asarray(policy.shortfalls), strict=True):
        states, values = members[block], row + np.asarray(policy.ceiling[block])
        if states[0] == count:
            states = np.flatnonzero(np.asarray(policy.start_vector) > policy.floor)
            values = np.asarray(policy.start_vector)[states]
        for part in np.unique(states[states >= 0] // length).tolist():
            numbers, own = np.full(length, float(policy.floor)), states // length == part
            numbers[states[own] % length] = values[own]
            yield _Vector(action, part, numbers)


def read_vectors(path: PathLike, env: Env | None) -> BeliefPolicy:
    if env is None or (tables := family_of(env).as_dynamics()) is None:
        raise InputError("This file has no model to form beliefs with. Pass a tabular one as env=.")
    model, size = with_whole_rows(sparse_form(tables)), Path(path).stat().st_size
    check_fits(f"Reading {size / 1e6:,.0f} MB of text", 4 * size, "An .npz file needs far less.")
    read = _read_xml if _first_letter(path) == b"<" else _read_alpha
    if not (vectors := list(read(path, model))):
        raise InputError("This file holds no vectors.")
    return _over_blocks(cut_into_blocks(model), *map(np.array, zip(*vectors, strict=True)))


def _read_alpha(path: PathLike, model: Any) -> Iterator[_Vector]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = ((place, words) for place, line in enumerate(file, 1) if (words := line.split()))
        for place, words in lines:
            if words not in ([str(action)] for action in range(model.actions)):
                raise InputError(
                    f"line {place}: Expected one action from 0 to {model.actions - 1}, "
                    f"not {' '.join(words)[:40]!r}."
                )
            action, (place, words) = int(words[0]), next(lines, (place + 1, []))
            try:
                yield _Vector(action, 0, xml_files.numbers_of(words, model.states))
            except InputError as error:
                raise InputError(f"line {place}: {error}") from None


def _read_xml(path: PathLike, model: Any) -> Iterator[_Vector]:
    def whole(element: Any, name: str, least: int, most: int) -> int:
        return xml_files.whole_number(element, xml_files.attribute(element, name), least, most)

    root = xml_files.read_xml(path, "Policy")
    check_version(whole(root, "jaxpoacFormat", 1, 10**9) if root.get("jaxpoacFormat") else 1)
    holder = xml_files.only_child(root, "AlphaVector")
    length, parts = (whole(holder, name, 1, 2**31) for name in ("vectorLength", "numObsValue"))
    if length * parts != model.states or parts not in (1, model.visible):
        raise xml_files.refusal(
            holder,
            f"It is for {parts:,} observed times {length:,} hidden states, but the model has "
            f"{model.visible:,} times {model.states // model.visible:,}.",
        )
    if holder.get("numVectors") and whole(holder, "numVectors", 0, 2**31) != len(holder):
        raise xml_files.refusal(holder, f"It holds {len(holder):,} vectors, not its numVectors.")
    check_fits(f"{len(holder):,} vectors", 24 * len(holder) * length, "They are held dense.")
    for element in holder:
        if element.tag == "Vector":
            numbers = xml_files.numbers_in(element, length)
        elif element.tag == "SparseVector":
            numbers = np.zeros(length)
            for entry in element:
                index, value = xml_files.numbers_in(entry, 2)
                numbers[xml_files.whole_number(entry, f"{index:.17g}", 0, length - 1)] = value
        else:
            raise xml_files.refusal(element, "Expected <Vector> or <SparseVector>.")
        action = whole(element, "action", 0, model.actions - 1)
        yield _Vector(action, whole(element, "obsValue", 0, parts - 1), numbers)


def _over_blocks(
    blocks: Blocks, actions: np.ndarray, parts: np.ndarray, numbers: Float[np.ndarray, "N Y"]
) -> BeliefPolicy:
    model, length = blocks.model, numbers.shape[1]
    least = least_value(blocks) if model.discount < 1 else math.inf
    floor, start_vector, pieces = min(least, numbers.min()), np.zeros(0), []
    for block, states in enumerate(blocks.states):
        if states[0] == model.states:
            by_part = model.start.reshape(-1, length)
            if not len(own := np.flatnonzero(by_part.sum(axis=1)[parts])):
                raise InputError("No vector is for the start.")
            own = own[(numbers[own] * by_part[parts[own]]).sum(axis=1).argmax(), None]
            start_vector = np.full(model.states, floor)
            start_vector.reshape(-1, length)[parts[own]] = numbers[own]
            rows = np.full((1, blocks.width), start_vector @ model.start)
        else:
            own, real = np.flatnonzero(np.isin(parts, states // length)), states[states >= 0]
            rows = numbers[np.ix_(own, real % length)]
            rows[parts[own, None] != real // length] = floor
            # A vector that is everywhere below another one's least is never the best.
            useful = rows.max(axis=1) >= rows.min(axis=1).max(initial=-math.inf)
            # Many agree on a block, as all do where the task is over.
            distinct = {rows[index].tobytes(): index for index in np.flatnonzero(useful)[::-1]}
            kept = np.sort(np.fromiter(distinct.values(), int))
            own, rows = own[kept], np.pad(rows[kept], ((0, 0), (0, blocks.width - len(real))))
        pieces.append((np.full(len(own), block), rows, actions[own]))
    block_of, rows, actions = map(np.concatenate, zip(*pieces, strict=True))
    return belief_policy(blocks, Points(block_of, rows), actions, floor, start_vector)

"""The variables of a `.pomdpx` file, and the tables over them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Int
from scipy.sparse import csr_array

from jaxpoac.core.checks import ROW_SUM_TOLERANCE, is_not_one
from jaxpoac.core.errors import InputError, unknown_name
from jaxpoac.formats import xml_files
from jaxpoac.formats.models.writes import Place, Writes

# A variable's role. A state variable appears twice, before a step and after it.
ACTION, BEFORE, AFTER, OBSERVATION, REWARD = ROLES = (
    "action",
    "previous state",
    "current state",
    "observation",
    "reward",
)
_DECLARED = {
    "StateVar": ("s", {"vnamePrev": BEFORE, "vnameCurr": AFTER}),
    "ObsVar": ("o", {"vname": OBSERVATION}),
    "ActionVar": ("a", {"vname": ACTION}),
    "RewardVar": ("", {"vname": REWARD}),
}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_ROUNDING_PER_ROW, _ROUNDING_PER_ENTRY = 0.01, 5e-5
"""Enough for thirds to two decimals, and for a row of any length to four."""


@dataclasses.dataclass(frozen=True, eq=False)
class Variable:
    name: str
    role: str
    size: int
    index_of: dict[str, int]
    """Empty where the values are only counted. They are then `prefix` and a number, as in s0."""
    prefix: str
    visible: bool

    def label(self, index: int) -> str:
        return list(self.index_of)[index][:40] if self.index_of else f"{self.prefix}{index}"

    def find(self, word: str, element: Element) -> int:
        if word in self.index_of:
            return self.index_of[word]
        if self.index_of or not word.startswith(self.prefix):
            known = self.index_of or [self.label(0), self.label(self.size - 1)]
            raise xml_files.refusal(
                element, unknown_name(f"value of {self.name[:40]!r}:", word[:40], known)
            )
        return xml_files.whole_number(element, word[1:], 0, self.size - 1)


class Factor(NamedTuple):
    """A `CondProb`, whose last axis is its `variable`, or a `Func`, which has no such axis."""

    element: Element
    variable: Variable
    parents: list[Variable]
    writes: Writes
    rounding: list[tuple[float, str]]
    """From `check_sums`: how far the worst rows that it let pass are from one, and which."""


def read_variables(section: Element) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    for element in section:
        if element.tag not in _DECLARED:
            raise xml_files.refusal(element, unknown_name("element", element.tag[:40], _DECLARED))
        prefix, roles = _DECLARED[element.tag]
        if (visible := _TRUTHS.get(element.get("fullyObs", "false").strip().lower())) is None:
            raise xml_files.refusal(element, "fullyObs must be true or false.")
        size, index_of = _values(element) if prefix else (1, {})
        for key, role in roles.items():
            if (name := xml_files.attribute(element, key)) in variables:
                raise xml_files.refusal(element, f"The variable {name[:40]!r} is declared twice.")
            seen = visible and element.tag == "StateVar"
            variables[name] = Variable(name, role, size, index_of, prefix, seen)
    return variables


def _values(element: Element) -> tuple[int, dict[str, int]]:
    if (counted := element.find("NumValues")) is not None:
        return xml_files.whole_number(counted, " ".join(xml_files.words_in(counted)), 1, 10**18), {}
    words = xml_files.words_in(listed := xml_files.only_child(element, "ValueEnum"))
    index_of = {word: index for index, word in enumerate(words)}
    if not 0 < len(index_of) == len(words) or index_of.keys() & {"*", "-"}:
        raise xml_files.refusal(listed, "It must list distinct values, other than * and -.")
    return len(words), index_of


def read_table(
    element: Element, variables: Mapping[str, Variable], role: str, parent_roles: tuple[str, ...]
) -> Factor:
    def named(tag: str, roles: tuple[str, ...]) -> list[Variable]:
        words = xml_files.words_in(holder := xml_files.only_child(element, tag))
        if len(set(words)) < len(words):
            raise xml_files.refusal(holder, "It names a variable twice.")
        for word in (words := [] if words == ["null"] else words):
            if word not in variables:
                raise xml_files.refusal(holder, unknown_name("variable", word[:40], variables))
            if (found := variables[word].role) not in roles:
                wanted = " or ".join(roles)
                raise xml_files.refusal(
                    holder, f"{word[:40]!r} is the {found}; expected the {wanted}."
                )
        return [variables[word] for word in words]

    if len(own := named("Var", (role,))) != 1:
        raise xml_files.refusal(element, "Its <Var> must name one variable.")
    parents, parameter = named("Parent", parent_roles), xml_files.only_child(element, "Parameter")
    if (kind := parameter.get("type", "TBL").strip().upper()) != "TBL":
        what = "Decision diagrams (type DD) are not read" if kind == "DD" else "Its type is unknown"
        raise xml_files.refusal(parameter, f"{what}. Write it as a table (type TBL).")
    axes = parents if role == REWARD else parents + own
    if len(axes) > 60:
        raise xml_files.refusal(element, "It has more than 60 variables, which is the limit.")
    writes = Writes([axis.size for axis in axes], xml_files.describe(element))
    for entry in parameter:
        if entry.tag != "Entry":
            raise xml_files.refusal(entry, "Expected <Entry>.")
        _write(writes, entry, axes, role != REWARD)
    return Factor(element, own[0], parents, writes, [])


def uniform_table(element: Element, variable: Variable) -> Factor:
    writes = Writes([variable.size], xml_files.describe(element))
    writes.write([None], 1 / variable.size)
    return Factor(element, variable, [], writes, [])


def _write(writes: Writes, entry: Element, axes: list[Variable], chances: bool) -> None:
    words = xml_files.words_in(instance := xml_files.only_child(entry, "Instance"))
    if len(words) != len(axes):
        raise xml_files.refusal(instance, f"It needs {len(axes)} words, one for each variable.")
    places: list[Place] = [
        None if word in ("*", "-") else axis.find(word, instance)
        for word, axis in zip(words, axes, strict=True)
    ]
    each = [axis for axis, word in enumerate(words) if word == "-"]
    shape = [axes[axis].size for axis in each]
    table = xml_files.only_child(entry, "ProbTable" if chances else "ValueTable")
    shorthand = (table.text or "").strip().lower() if chances else ""
    if shorthand == "uniform":
        writes.write(places, 1 / axes[-1].size)
    elif shorthand == "identity":
        if len(each) != 2 or shape[0] != shape[1]:
            raise xml_files.refusal(
                table, "'identity' needs two - in <Instance>, for variables of one size."
            )
        writes.write(places, 0.0)
        diagonal = [np.arange(shape[0]) if axis in each else at for axis, at in enumerate(places)]
        writes.write(diagonal, np.ones(shape[0]))
    else:
        numbers = xml_files.numbers_in(table, math.prod(shape))
        if chances and not 0 <= numbers.min() <= numbers.max() <= 1 + ROW_SUM_TOLERANCE:
            raise xml_files.refusal(table, "Probabilities run from 0 to 1.")
        if each:
            writes.write_block(places, each, numbers.reshape(shape))
        else:
            writes.write(places, float(numbers[0]))


def check_sums(table: Factor, rows: csr_array, used: Int[np.ndarray, " N"]) -> bool:
    """Whether any `used` row is off one by rounding. One that is off by more is refused."""
    sums = rows.sum(axis=1)
    if not len(off := np.unique(used[is_not_one(sums)[used]])):
        return False
    errors = np.abs(sums[off] - 1)
    wrong = errors > _ROUNDING_PER_ROW + _ROUNDING_PER_ENTRY * np.diff(rows.indptr)[off]
    row = off[wrong.argmax() if wrong.any() else errors.argmax()]
    if wrong.any():
        raise _not_a_distribution(table, row, sums[row])
    table.rounding.append((errors.max(), str(_not_a_distribution(table, row, sums[row]))))
    return True


def _not_a_distribution(table: Factor, row: int, total: float) -> InputError:
    values = np.unravel_index(row, table.writes.shape[:-1])
    given = " ".join(axis.label(int(i)) for axis, i in zip(table.parents, values, strict=True))
    return xml_files.refusal(
        table.element,
        f"The probabilities of {table.variable.name[:40]!r}"
        f"{f' given {given[:200]!r}' if given else ''} sum to {total:.7g}, not 1.",
    )

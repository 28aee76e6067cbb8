"""Reading POMDPX, whose variables are multiplied out into one state, action and observation.

The first variable declared varies slowest, but fully observed ones come before all others.
"""

import dataclasses
import graphlib
import itertools
import logging
import math
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from jaxpoac.core.checks import finite_array
from jaxpoac.core.errors import unknown_name
from jaxpoac.core.ragged import members_of
from jaxpoac.formats.files import PathLike
from jaxpoac.formats.models.pomdpx_tables import (
    ACTION,
    AFTER,
    BEFORE,
    OBSERVATION,
    REWARD,
    ROLES,
    Factor,
    Variable,
    check_sums,
    read_table,
    read_variables,
    uniform_table,
)
from jaxpoac.formats.xml_files import numbers_in, only_child, read_xml, refusal
from jaxpoac.models.dynamics import Dynamics, Names
from jaxpoac.models.sparse import SparseTabular, best_form, check_nonzeros, check_pairs

_SECTIONS = {
    "InitialStateBelief": (BEFORE, (BEFORE,)),
    "StateTransitionFunction": (AFTER, (ACTION, BEFORE, AFTER)),
    "ObsFunction": (OBSERVATION, (ACTION, AFTER, OBSERVATION)),
    "RewardFunction": (REWARD, (ACTION, BEFORE, AFTER, OBSERVATION)),
}
"""The role of each section's variables, and those that their parents may have."""
_MOST_NAMES = 4096

_Layout = dict[str, list[Variable]]


def read_pomdpx(path: PathLike) -> Dynamics:
    root = read_xml(path, "pomdpx")
    known = ("Description", "Discount", "Variable", *_SECTIONS)
    for element in root:
        if element.tag not in known:
            raise refusal(element, unknown_name("element", element.tag[:40], known))
    discount = float(numbers_in(element := only_child(root, "Discount"), 1)[0])
    if not 0 <= discount <= 1:
        raise refusal(element, f"The discount must be from 0 to 1, not {discount:g}.")

    variables = read_variables(declared := only_child(root, "Variable"))
    ordered = sorted(variables.values(), key=lambda variable: not variable.visible)
    layout = {role: [own for own in ordered if own.role == role] for role in ROLES}
    if not layout[BEFORE] or not layout[ACTION]:
        raise refusal(declared, "It needs a <StateVar> and an <ActionVar>.")
    seen = [variable for variable in layout[AFTER] if variable.visible]
    states, actions, sensed = (_size(layout[role]) for role in (BEFORE, ACTION, OBSERVATION))
    visible = _size(seen)
    check_pairs(states, actions, visible * sensed)

    first, later, sensors, rewards = (_tables(root, tag, variables) for tag in _SECTIONS)
    start = _Cases(layout, {}, np.ones(1)).drawing(first)
    moves = _Cases.pairs(layout, BEFORE).drawing(later)
    reward = sum(
        (_expected(table, moves, sensors) for table in rewards), np.zeros(actions * states)
    )
    transition = moves.matrix(BEFORE, moves.index[AFTER], states)
    del moves
    signals = _Cases.pairs(layout, AFTER).drawing(sensors)
    shown = signals.index[AFTER] // (states // visible) * sensed + signals.index.get(OBSERVATION, 0)
    model = SparseTabular(
        transition,
        signals.matrix(AFTER, shown, visible * sensed),
        finite_array("reward", reward).reshape(actions, states).T,
        np.bincount(start.index[BEFORE], start.chance, states),
        discount,
        names=Names(*map(_names, (layout[BEFORE], layout[ACTION], seen + layout[OBSERVATION]))),
        visible=visible,
    )
    _warn_of_rounding(path, [*first, *later, *sensors])
    return best_form(model)


def _warn_of_rounding(path: PathLike, tables: list[Factor]) -> None:
    if notes := [note for table in tables for note in table.rounding]:
        logging.getLogger("jaxpoac").warning(
            "%s: %s Such rows are taken to be rounded, and are scaled to sum to 1.",
            path,
            max(notes)[1],
        )


def _tables(root: Element, tag: str, variables: dict[str, Variable]) -> list[Factor]:
    """A section's tables, each after those of its parents."""
    role, parent_roles = _SECTIONS[tag]
    wanted = [variable for variable in variables.values() if variable.role == role]
    if role == OBSERVATION and not wanted and root.find(tag) is None:
        return []
    if role == BEFORE and not root.findall(f"{tag}/*") and all(own.visible for own in wanted):
        return [uniform_table(root, variable) for variable in wanted]
    section, kind, tables = only_child(root, tag), "Func" if role == REWARD else "CondProb", []
    for element in section:
        if element.tag != kind:
            raise refusal(element, f"Expected <{kind}>.")
        tables.append(read_table(element, variables, role, parent_roles))
    if role == REWARD:
        return tables
    for variable in wanted:
        if (count := sum(table.variable is variable for table in tables)) != 1:
            name = variable.name[:40]
            raise refusal(section, f"It needs one <CondProb> for {name!r}, and has {count}.")
    by_variable = {table.variable: table for table in tables}
    sorter = graphlib.TopologicalSorter({table.variable: table.parents for table in tables})
    try:
        return [by_variable[own] for own in sorter.static_order() if own in by_variable]
    except graphlib.CycleError as error:
        table = by_variable[error.args[1][0]]
        raise refusal(table.element, "Its variable is among its own ancestors.") from None


@dataclasses.dataclass(frozen=True)
class _Cases:
    """Joint values of variables, with their chances. Each role's variables share one index."""

    layout: _Layout
    index: dict[str, Int[np.ndarray, " N"]]
    chance: Float[np.ndarray, " N"]

    @classmethod
    def pairs(cls, layout: _Layout, role: str) -> "_Cases":
        """Every action with every state."""
        states, count = _size(layout[role]), _size(layout[role] + layout[ACTION])
        action, state = np.divmod(np.arange(count, dtype=np.int32), states)
        return cls(layout, {ACTION: action, role: state}, np.ones(count))

    def digit(self, variable: Variable) -> Int[np.ndarray, " N"]:
        return self.index[variable.role] // self._stride(variable) % variable.size

    def row(self, role: str) -> Int[np.ndarray, " N"]:
        return self.index[ACTION] * _size(self.layout[role]) + self.index[role]

    def matrix(self, role: str, column: Int[np.ndarray, " N"], width: int) -> csr_array:
        shape = _size(self.layout[role] + self.layout[ACTION]), width
        return csr_array((self.chance, (self.row(role), column)), shape)

    def drawing(self, tables: list[Factor]) -> "_Cases":
        """Each case, split by the values that the tables' variables can take in it."""
        cases = self
        for table in tables:
            rows, row = table.writes.rows(), np.zeros(len(cases.chance), np.int64)
            for parent in table.parents:
                row = row * parent.size + cases.digit(parent)
            sums = rows.sum(axis=1)
            rounded = check_sums(table, rows, row)
            check_nonzeros(table.writes.title, np.diff(rows.indptr)[row].sum())
            owner, entry = members_of(rows.indptr, row)
            chance = cases.chance[owner] * rows.data[entry]
            if rounded or len(tables) > 1:
                # The rounding of several factors could add up to more than a row is allowed.
                chance /= sums[row][owner]
            index, role = {role: i[owner] for role, i in cases.index.items()}, table.variable.role
            drawn = rows.indices[entry].astype(np.int32) * self._stride(table.variable)
            cases = _Cases(self.layout, index | {role: index.get(role, 0) + drawn}, chance)
        return cases

    def _stride(self, variable: Variable) -> int:
        peers = self.layout[variable.role]
        return _size(peers[peers.index(variable) + 1 :])


def _expected(table: Factor, moves: _Cases, sensors: list[Factor]) -> Float[np.ndarray, " A*S"]:
    roles = {parent.role for parent in table.parents}
    cases = moves if roles & {AFTER, OBSERVATION} else _Cases.pairs(moves.layout, BEFORE)
    cases = cases.drawing(sensors) if OBSERVATION in roles else cases
    cells = [cases.digit(parent) for parent in table.parents]
    paid = table.writes.at(cells)[0] if cells else table.writes.dense()
    return np.bincount(cases.row(BEFORE), cases.chance * paid)


def _size(variables: list[Variable]) -> int:
    return math.prod(variable.size for variable in variables)


def _names(variables: list[Variable]) -> tuple[str, ...] | None:
    listed = len(variables) == 1 or _size(variables) <= _MOST_NAMES
    if not listed or not any(variable.index_of for variable in variables):
        return None
    values = (own.index_of or map(own.label, range(own.size)) for own in variables)
    names = tuple(map("_".join, itertools.product(*values)))
    return names if len(set(names)) == len(names) else None

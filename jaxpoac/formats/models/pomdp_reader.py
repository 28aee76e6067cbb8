"""Reading Cassandra's `.POMDP` format."""

import contextlib
import dataclasses
import gc
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.sparse import eye_array, vstack

from jaxpoac.core.checks import ROW_SUM_TOLERANCE, finite_array, is_not_one
from jaxpoac.core.errors import InputError, check_fits, unknown_name
from jaxpoac.formats.models import pomdp_notes
from jaxpoac.formats.models.pomdp_rewards import expected_rewards
from jaxpoac.formats.models.pomdp_syntax import (
    DECLARATIONS,
    ENTRIES,
    Statement,
    Word,
    is_name,
    statements,
)
from jaxpoac.formats.models.writes import Writes, as_index
from jaxpoac.models.dynamics import Dynamics, Names
from jaxpoac.models.sparse import SparseTabular, best_form, check_pairs, suits_dense
from jaxpoac.models.tabular import checked_terms, make_tabular

_SHORT_ROW = 4
"""So few numbers are quicker to write one by one than as an array."""


@contextlib.contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Words form no cycles, and searching millions of them for one takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def parse_pomdp(text: str) -> Dynamics:
    """The model that `text` describes. Without an `observations` line, the state is observed."""
    horizon, true_names = pomdp_notes.stamped_horizon(text), pomdp_notes.noted_names(text)
    preamble, entries = _sections(text)
    states, actions = (_axis(preamble[field]) for field in ("states", "actions"))
    hidden = "observations" in preamble
    observations = _axis(preamble["observations"]) if hidden else _Axis("observation", 1, {})
    shown, axes = observations if hidden else states, (actions, states, states, observations)
    title = (
        f"A model of {states.size:,} states, {actions.size:,} actions and "
        f"{shown.size:,} observations"
    )

    discount, sign = _discount(preamble["discount"]), _sign(preamble["values"])
    start = _start(preamble.get("start"), states)
    if not hidden and (noted := pomdp_notes.noted_start(text)):
        stated, start = start, _start(noted, states)
        if stated[start.argmax()] != 1:
            raise noted.keyword.refuse("This comment and 'start:' disagree. Remove one of them.")
    rewards = Writes([axis.size for axis in axes], title)
    transition = _Probabilities("T", axes[:3], start, title)
    emission = _Probabilities("O", (actions, states, observations), start, title)
    for entry in entries:
        if entry.keyword.text == "R":
            _write_reward(rewards, entry, axes, hidden)
        elif entry.keyword.text == "T":
            transition.write(entry)
        elif hidden:
            emission.write(entry)
        else:
            raise entry.keyword.refuse("An O: entry needs an 'observations:' line before it.")

    cells = actions.size * states.size * (states.size + observations.size)
    dense = suits_dense(cells, transition.writes.nonzeros() + emission.writes.nonzeros())
    if dense:
        check_fits(title, 8 * cells, "Few of its probabilities are zero, so it is held dense.")
    moves = transition.checked(dense)
    signals = emission.checked(dense) if hidden else np.ones((moves.shape[0], 1))
    reward = sign * expected_rewards(rewards, moves, signals).T + 0.0  # no negative zeros
    spelt = ([true_names.get(n, n) for n in axis.index_of] for axis in (states, actions, shown))
    names = Names(*(tuple(words) or None for words in spelt))
    if dense:
        moves, signals = (rows.reshape(actions.size, states.size, -1) for rows in (moves, signals))
        tables = moves.swapaxes(0, 1), signals if hidden else np.eye(states.size), reward, start
        return best_form(make_tabular(*tables, discount=discount, horizon=horizon, names=names))
    if not hidden:
        signals = vstack([eye_array(states.size, format="csr")] * actions.size)
    sizes = {"S": states.size, "A": actions.size, "O": shown.size}
    terms, reward = checked_terms(sizes, discount, horizon, names), finite_array("reward", reward)
    return SparseTabular(moves, signals, reward, start, *terms, start_emits=not hidden)


def _sections(text: str) -> tuple[dict[str, Statement], list[Statement]]:
    preamble, entries = {}, []
    for statement in statements(text):
        field = statement.keyword.text.partition(" ")[0]
        if field in ENTRIES:
            entries.append(statement)
        elif field in preamble:
            raise statement.keyword.refuse(f"'{field}' is given twice.")
        elif not statement.body:
            raise statement.keyword.refuse(f"'{field}' has no value.")
        else:
            preamble[field] = statement
            # Sizes are judged at once, since the rest may be long.
            sizes = {key: _axis(preamble[key]).size for key in DECLARATIONS[2:] if key in preamble}
            check_pairs(**sizes)
    for field in DECLARATIONS:
        if field not in preamble and field != "observations":
            line = entries[0].keyword.line if entries else 1
            raise InputError(f"line {line}: The declarations lack a '{field}:' line.")
    return preamble, entries


@dataclasses.dataclass(frozen=True)
class _Axis:
    kind: str
    size: int
    index_of: dict[str, int]
    _found: dict[str, int | None] = dataclasses.field(default_factory=lambda: {"*": None})

    @property
    def names(self) -> tuple[str, ...] | None:
        return tuple(self.index_of) or None

    def label(self, index: int) -> str:
        return self.names[index][:80] if self.names else str(index)

    def find(self, word: Word) -> int | None:
        """The index that `word` stands for, or None for the wildcard."""
        if word.text not in self._found:
            self._found[word.text] = self._index(word)
        return self._found[word.text]

    def _index(self, word: Word) -> int:
        index = self.index_of.get(word.text)
        if index is None and (index := word.whole_number()) is None:
            raise word.refuse(unknown_name(self.kind, word.text[:80], self.index_of))
        if index >= self.size:
            raise word.refuse(f"There is no {self.kind} {index}: they run 0 to {self.size - 1}.")
        return index


def _axis(statement: Statement) -> _Axis:
    keyword, _, words = statement
    kind = keyword.text.removesuffix("s")
    if len(words) == 1 and (count := words[0].whole_number()):
        return _Axis(kind, count, {})
    index_of: dict[str, int] = {}
    for word in words:
        if not is_name(word.text):
            raise word.refuse(
                f"{keyword} takes one positive count or a list of names, and {word} is no name. "
                "A name is a letter, then letters, digits, - or _, and is not a keyword."
            )
        if word.text in index_of:
            raise word.refuse(f"{keyword} lists {word} twice.")
        index_of[word.text] = len(index_of)
    return _Axis(kind, len(index_of), index_of)


def _discount(statement: Statement) -> float:
    discount = float(_numbers(statement, ()))
    if not 0 <= discount <= 1:
        raise statement.keyword.refuse(f"The discount must be from 0 to 1, not {discount:g}.")
    return discount


def _sign(statement: Statement) -> int:
    signs = {"reward": 1, "cost": -1}
    given = " ".join(word.text for word in statement.body)[:80]
    if given not in signs:
        raise statement.keyword.refuse(unknown_name("kind of values", given, signs))
    return signs[given]


def _start(statement: Statement | None, states: _Axis) -> Float[np.ndarray, " S"]:
    uniform = np.full(states.size, 1 / states.size)
    if statement is None:
        return uniform
    keyword, _, words = statement
    if [word.text for word in (keyword, *words)] == ["start", "uniform"]:
        return uniform
    index = words[0].whole_number() if len(words) == 1 else None
    # With a single state, "start: 1" can only be its probability.
    lists_states = is_name(words[0].text) or (index is not None and not index == states.size == 1)
    if keyword.text == "start" and not lists_states:
        start = np.asarray(_probabilities(statement, (states.size,)))
        if is_not_one(start.sum()):
            raise keyword.refuse(f"The start probabilities sum to {start.sum():.7g}, not 1.")
        return start
    listed = np.zeros(states.size, bool)
    for word in words:
        listed[states.find(word)] = True
    kept = ~listed if keyword.text == "start exclude" else listed
    if not kept.any():
        raise keyword.refuse("'start exclude' leaves no state to start in.")
    return kept / kept.sum()


class _Probabilities:
    """The T or O table, with the line that last wrote to each row."""

    def __init__(
        self, keyword: str, axes: tuple[_Axis, ...], start: Float[np.ndarray, " S"], title: str
    ) -> None:
        self.keyword, self.axes = keyword, axes
        self.writes = Writes([axis.size for axis in axes], title)
        self.lines = np.zeros(self.writes.shape[:2], np.int32)
        self.start = np.flatnonzero(start), start[start != 0]

    def write(self, entry: Statement) -> None:
        given, writes = _indices(entry, self.axes), self.writes
        shape = writes.shape[len(given) :]
        places = (*given, *[None] * len(shape))
        shorthand = entry.body[0].text if len(entry.body) == 1 else None
        if shorthand == "uniform" and shape:
            writes.write(places, 1 / shape[-1])
        elif shorthand == "identity" and self.keyword == "T" and len(shape) == 2:
            writes.write(places, 0.0)
            writes.write((*given, *[np.arange(shape[0])] * 2), np.ones(shape[0]))
        elif shorthand == "reset" and self.keyword == "T" and len(shape) == 1:
            writes.write(places, 0.0)
            writes.write((*given, self.start[0]), self.start[1])
        elif shorthand in ("uniform", "identity", "reset"):
            raise entry.keyword.refuse(
                f"'{shorthand}' cannot stand here. 'uniform' fills a row or a matrix, "
                "'identity' a T matrix and 'reset' a T row."
            )
        else:
            _write(writes, given, _probabilities(entry, shape))
        row = given[:2]
        self.lines[as_index(row) if None in row else row] = entry.keyword.line

    def checked(self, dense: bool) -> Any:
        """With a row for each action and state."""
        rows = self.writes.dense().reshape(self.lines.size, -1) if dense else self.writes.rows()
        sums = rows.sum(axis=1).reshape(self.lines.shape)
        wrong = is_not_one(sums)
        if not wrong.any():
            return rows
        action, state = row = divmod(int(wrong.argmax()), wrong.shape[1])
        name = f"'{self.keyword}: {self.axes[0].label(action)} : {self.axes[1].label(state)}'"
        if not self.lines[row]:
            raise InputError(f"No line sets the row {name}, so its probabilities sum to 0, not 1.")
        raise InputError(
            f"line {self.lines[row]}: The probabilities of the row {name}, last set here, "
            f"sum to {sums[row]:.7g}, not 1."
        )


def _write_reward(rewards: Writes, entry: Statement, axes: tuple[_Axis, ...], hidden: bool) -> None:
    given = _indices(entry, axes)
    if hidden and len(given) == 1:
        raise entry.keyword.refuse("An R: entry names at least an action and a state.")
    _write(rewards, given, _numbers(entry, rewards.shape[len(given) :]))


def _write(writes: Writes, given: tuple[int | None, ...], values: Any) -> None:
    """`values` fills the axes after those `given`."""
    rest = range(len(given), len(writes.shape))
    if len(rest) == 1 and len(values) <= _SHORT_ROW:
        for index, value in enumerate(values.tolist()):
            writes.write((*given, index), value)
    elif rest:
        writes.write_block((*given, *[None] * len(rest)), rest, values)
    else:
        writes.write(given, values)


def _indices(entry: Statement, axes: tuple[_Axis, ...]) -> tuple[int | None, ...]:
    if len(entry.positions) > len(axes):
        extra = entry.positions[len(axes)]
        raise extra.refuse(
            f"{entry.keyword.text}: takes at most {len(axes)} positions. "
            f"Remove the colon before {extra}."
        )
    return tuple(map(_Axis.find, axes, entry.positions))


def _numbers(statement: Statement, shape: tuple[int, ...]) -> float | Float[np.ndarray, "..."]:
    keyword, positions, words = statement
    numbers = [word.number() for word in words]
    if len(numbers) != math.prod(shape):
        head = f"{keyword.text}: {' : '.join(word.text for word in positions)}".rstrip()
        wanted = f"{' by '.join(map(str, shape))} numbers" if shape else "one number"
        raise keyword.refuse(f"'{head}' needs {wanted}, but has {len(numbers)}.")
    return np.array(numbers).reshape(shape) if shape else numbers[0]


def _probabilities(
    statement: Statement, shape: tuple[int, ...]
) -> float | Float[np.ndarray, "..."]:
    numbers = _numbers(statement, shape)
    for word in statement.body:
        if not 0 <= float(word.text) <= 1 + ROW_SUM_TOLERANCE:
            raise word.refuse(f"{word} is no probability: those run from 0 to 1.")
    return numbers

"""Reading Cassandra's `.POMDP` format."""

import dataclasses
import math
import re

import numpy as np
from jaxtyping import Float

from jaxpoac.core.checks import ROW_SUM_TOLERANCE
from jaxpoac.core.errors import InputError, check_fits, unknown_name
from jaxpoac.formats.files import check_version
from jaxpoac.formats.pomdp_rewards import RewardEntry, expected_rewards
from jaxpoac.formats.pomdp_syntax import DECLARATIONS, ENTRIES, Statement, Word, is_name, statements
from jaxpoac.models.tabular import Names, Tabular, make_tabular

_STAMP = re.compile(r"#\s*jaxpoac\s+format=([0-9]{1,9})\b(?:[ \t]+horizon=([0-9]{1,99})\b)?")
_TOLERANCE = ROW_SUM_TOLERANCE * (1 + 1e-9)


def parse_pomdp(text: str) -> Tabular:
    """The model that `text` describes. Without an `observations` line, the state is observed."""
    stamp = _STAMP.search(text)
    if stamp:
        check_version(int(stamp[1]))
    preamble, entries = _sections(text)
    states, actions = (_axis(preamble[field]) for field in ("states", "actions"))
    hidden = "observations" in preamble
    observations = _axis(preamble["observations"]) if hidden else _Axis("observation", 1, {})
    shown = observations if hidden else states
    size = 8 * actions.size * states.size * (states.size + observations.size + 3)
    sizes = f"{states.size:,} states, {actions.size:,} actions and {shown.size:,} observations"
    check_fits(f"A model of {sizes}", size, "Its tables are held dense.")

    discount, sign = _discount(preamble["discount"]), _sign(preamble["values"])
    start = _start(preamble.get("start"), states)
    transition = _Probabilities("T", (actions, states, states), start)
    emission = _Probabilities("O", (actions, states, observations), start)
    rewards = []
    for entry in entries:
        if entry.keyword.text == "R":
            rewards.append(_reward(entry, (actions, states, states, observations), hidden))
        elif entry.keyword.text == "T":
            transition.write(entry)
        elif hidden:
            emission.write(entry)
        else:
            raise entry.keyword.refuse("An O: entry needs an 'observations:' line before it.")

    moves = transition.checked()
    signals = emission.checked() if hidden else np.ones_like(emission.table)
    return make_tabular(
        transition=moves.swapaxes(0, 1),
        emission=signals if hidden else np.eye(states.size),
        reward=sign * expected_rewards(rewards, moves, signals).T + 0.0,  # no negative zeros
        start=start,
        discount=discount,
        horizon=int(stamp[2]) if stamp and stamp[2] else None,
        names=Names(states.names, actions.names, shown.names),
    )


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

    @property
    def names(self) -> tuple[str, ...] | None:
        return tuple(self.index_of) or None

    def label(self, index: int) -> str:
        return self.names[index][:80] if self.names else str(index)

    def find(self, word: Word) -> int | None:
        """The index that `word` stands for, or None for the wildcard."""
        if word.text == "*":
            return None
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
        if abs(start.sum() - 1) > _TOLERANCE:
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

    def __init__(self, keyword: str, axes: tuple[_Axis, ...], start: Float[np.ndarray, " S"]):
        self.keyword, self.axes, self.start = keyword, axes, start
        self.table = np.zeros([axis.size for axis in axes])
        self.lines = np.zeros(self.table.shape[:2], np.int32)

    def write(self, entry: Statement) -> None:
        cells = tuple(slice(None) if i is None else i for i in _indices(entry, self.axes))
        shape = self.table.shape[len(cells) :]
        shorthand = entry.body[0].text if len(entry.body) == 1 else None
        if shorthand == "uniform" and shape:
            self.table[cells] = 1 / shape[-1]
        elif shorthand == "identity" and self.keyword == "T" and len(shape) == 2:
            self.table[cells] = np.eye(shape[0], dtype=bool)
        elif shorthand == "reset" and self.keyword == "T" and len(shape) == 1:
            self.table[cells] = self.start
        elif shorthand in ("uniform", "identity", "reset"):
            raise entry.keyword.refuse(
                f"'{shorthand}' cannot stand here. 'uniform' fills a row or a matrix, "
                "'identity' a T matrix and 'reset' a T row."
            )
        else:
            self.table[cells] = _probabilities(entry, shape)
        self.lines[cells[:2]] = entry.keyword.line

    def checked(self) -> Float[np.ndarray, "A S K"]:
        sums = self.table.sum(axis=-1)
        wrong = np.abs(sums - 1) > _TOLERANCE
        if not wrong.any():
            return self.table
        action, state = row = divmod(int(wrong.argmax()), wrong.shape[1])
        name = f"'{self.keyword}: {self.axes[0].label(action)} : {self.axes[1].label(state)}'"
        if not self.lines[row]:
            raise InputError(f"No line sets the row {name}, so its probabilities sum to 0, not 1.")
        raise InputError(
            f"line {self.lines[row]}: The probabilities of the row {name}, last set here, "
            f"sum to {sums[row]:.7g}, not 1."
        )


def _reward(entry: Statement, axes: tuple[_Axis, ...], hidden: bool) -> RewardEntry:
    indices = _indices(entry, axes)
    if hidden and len(indices) == 1:
        raise entry.keyword.refuse("An R: entry names at least an action and a state.")
    return RewardEntry(indices, _numbers(entry, tuple(axis.size for axis in axes[len(indices) :])))


def _indices(entry: Statement, axes: tuple[_Axis, ...]) -> tuple[int | None, ...]:
    if len(entry.positions) > len(axes):
        extra = entry.positions[len(axes)]
        raise extra.refuse(
            f"{entry.keyword.text}: takes at most {len(axes)} positions. "
            f"Remove the colon before {extra}."
        )
    return tuple(axis.find(word) for axis, word in zip(axes, entry.positions, strict=False))


def _numbers(statement: Statement, shape: tuple[int, ...]) -> float | Float[np.ndarray, "..."]:
    keyword, positions, words = statement
    numbers = [word.number() for word in words]
    if len(numbers) != math.prod(shape):
        head = f"{keyword.text}: {' : '.join(word.text for word in positions)}".rstrip()
        wanted = f"{' by '.join(map(str, shape))} numbers" if shape else "one number"
        raise keyword.refuse(f"'{head}' needs {wanted}, but has {len(numbers)}.")
    return np.reshape(numbers, shape) if shape else numbers[0]


def _probabilities(
    statement: Statement, shape: tuple[int, ...]
) -> float | Float[np.ndarray, "..."]:
    numbers = _numbers(statement, shape)
    for word in statement.body:
        if not 0 <= float(word.text) <= 1 + _TOLERANCE:
            raise word.refuse(f"{word} is no probability: those run from 0 to 1.")
    return numbers

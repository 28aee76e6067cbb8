"""From cells or arrays to the labels of a log, numbered whatever the order of its rows."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.logs.log import MOST_LABELS, Column, joined_codes

_MOST_FRACTIONS, _MOST_WHOLE = 32, 256
"""Observed numbers with more values than these are real, but for whole ones that begin at 0."""


def refusal(title: Any, row: int, cause: str) -> InputError:
    return InputError(f"Column {title!r}, row {row}: {cause}.")


def as_column(parts: list[Any], rows: Int[np.ndarray, " T"], role: str) -> Column:
    """`parts` are a table's columns. Several are joined, as in `red+3`."""
    pandas, title = require("pandas", "logs"), "+".join(part.name for part in parts)
    if np.ndim(parts[0].iloc[0]):
        odd = parts[0].map(np.size).to_numpy() != np.size(parts[0].iloc[0])
        if len(parts) > 1 or odd.any():
            raise refusal(title, rows[odd.argmax()], "lists need one column, and one length")
        return numbered(title, np.stack(parts[0].to_numpy()).reshape(len(rows), -1), rows, role)
    numbers = np.column_stack([pandas.to_numeric(own, "coerce").to_numpy(float) for own in parts])
    # Among many numbers, a word is a slip.
    if (finite := np.isfinite(numbers)).all() or len(np.unique(numbers[finite])) > _MOST_WHOLE:
        return numbered(title, numbers, rows, role)
    for part in parts:
        if (commas := part.astype("str").str.fullmatch(r"-?\d+,\d+").to_numpy()).mean() > 0.5:
            raise refusal(part.name, rows[commas].min(), "decimals need a point, and not a comma")
    codes, names = words(parts, rows)
    return _few(Column(title, codes, tuple(names), None))


def words(parts: list[Any], rows: Int[np.ndarray, " T"]) -> tuple[Int[np.ndarray, " T"], Any]:
    """The number of each row's text, and the texts in alphabetical order."""
    texts = functools.reduce(lambda a, b: a + "+" + b, (part.astype("str") for part in parts))
    codes, names = texts.factorize(sort=True)
    if (twins := (folded := names.str.normalize("NFKC").str.casefold()).duplicated()).any():
        one, other = np.flatnonzero(folded == folded[twins][0])[:2]
        row = max(rows[codes == one].min(), rows[codes == other].min())
        cause = f"{names[one]!r} and {names[other]!r} differ only in letter case or encoding"
        raise refusal("+".join(part.name for part in parts), row, cause)
    return codes, names


def numbered(title: str, numbers: Float[np.ndarray, "T D"], rows: np.ndarray, role: str) -> Column:
    numbers, codes = np.asarray(numbers, float), np.zeros(len(numbers), int)
    if not (finite := np.isfinite(numbers).all(axis=1)).all():
        raise refusal(title, rows[~finite].min(), "this is not a finite number, as the others are")
    for column in numbers.T:
        codes = joined_codes(codes, np.unique(column, return_inverse=True)[1])
        if (count := codes.max() + 1) > MOST_LABELS:
            break
    whole, largest = (numbers % 1 == 0).all(), numbers.max()
    from_zero = whole and numbers.shape[1] == 1 and numbers.min() == 0
    # A gap among the actions is one that was never logged, so only a few are believed.
    if from_zero and largest < min(2 * count if role == "action" else 16 * count, MOST_LABELS):
        return Column(title, numbers[:, 0].astype(int), None, np.arange(largest + 1)[:, None])
    if role == "observation" and count > (_MOST_WHOLE if whole else _MOST_FRACTIONS):
        return Column(title, np.arange(len(numbers)), None, numbers, real=True)
    if not whole and count > _MOST_FRACTIONS:
        raise InputError(f"Column {title!r} holds real numbers, and a log needs discrete actions.")
    labels = numbers[np.unique(codes, return_index=True)[1]][: MOST_LABELS + 1] + 0
    spelt = functools.partial(np.format_float_positional, trim="-")
    return _few(Column(title, codes, tuple("+".join(map(spelt, own)) for own in labels), labels))


def _few(column: Column) -> Column:
    if column.size > MOST_LABELS:
        raise InputError(f"Column {column.title!r} has more than {MOST_LABELS:,} labels.")
    return column


def with_first_as_zero(column: Column, starts: Int[np.ndarray, " N"]) -> Column:
    """A word that begins every episode goes first, as it does in a `.POMDP` file."""
    if column.numbers is not None or not column.names or np.ptp(column.codes[starts]):
        return column
    order = np.argsort(np.arange(column.size) != column.codes[0], kind="stable")
    names = tuple(column.names[place] for place in order)
    return column._replace(codes=np.argsort(order)[column.codes], names=names)

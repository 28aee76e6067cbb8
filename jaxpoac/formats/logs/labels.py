"""From cells or arrays to the labels of a log, numbered whatever the order of its rows."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.logs.log import MOST_LABELS, Column, joined_codes

_MOST_FRACTIONS, _MOST_WHOLE = 32, 256
"""Observed numbers with more values than these are real, but for whole ones that begin at 0."""


def refusal(title: Any, row: int, cause: str) -> InputError:
    return InputError(f"Column {title!r}, row {row:,}: {cause}.")


def as_column(parts: list[Any], rows: Int[np.ndarray, " T"], role: str) -> Column:
    """`parts` are a table's columns. Several are joined, as in `red+3`."""
    pandas, title = require("pandas", "logs"), "+".join(part.name for part in parts)
    if np.ndim(parts[0].iloc[0]):
        sizes = parts[0].map(np.size).to_numpy()
        if len(parts) > 1 or (sizes != sizes[0]).any():
            raise refusal(
                title, rows[(sizes != sizes[0]).argmax()], "lists need one column, and one length"
            )
        return numbered(title, np.stack(parts[0].to_numpy()).reshape(len(rows), -1), rows, role)
    if role != "episode":
        numbers = np.column_stack(
            [pandas.to_numeric(part, errors="coerce").to_numpy(float) for part in parts]
        )
        # Among so many numbers, a word is a slip.
        if (
            np.isfinite(numbers).all()
            or len(np.unique(numbers[np.isfinite(numbers)])) > _MOST_WHOLE
        ):
            return numbered(title, numbers, rows, role)
    texts = parts[0].astype("str")
    for part in parts[1:]:
        texts += "+" + part.astype("str")
    codes, names = pandas.factorize(texts, sort=True)
    if (twins := names.str.casefold().duplicated()).any():
        twin = names[names.str.casefold() == names[twins][0].casefold()]
        row = max(rows[codes == names.get_loc(name)].min() for name in twin[:2])
        raise refusal(title, row, f"{twin[0]!r} and {twin[1]!r} differ only in letter case")
    return _few(Column(title, codes, () if role == "episode" else tuple(names), None))


def numbered(title: str, numbers: Float[np.ndarray, "T D"], rows: np.ndarray, role: str) -> Column:
    numbers = np.asarray(numbers, float)
    if not (finite := np.isfinite(numbers).all(axis=1)).all():
        raise refusal(title, rows[~finite].min(), "this is not a finite number, as the others are")
    whole, real = (
        (numbers % 1 == 0).all(),
        Column(title, np.arange(len(numbers)), None, numbers, True),
    )
    codes = np.zeros(len(numbers), int)
    for column in numbers.T:
        codes = joined_codes(codes, np.unique(column, return_inverse=True)[1])
        if codes.max() >= MOST_LABELS:
            break
    count, largest = codes.max() + 1, numbers.max()
    if (
        whole
        and numbers.shape[1] == 1
        and numbers.min() == 0
        and largest < min(16 * count + 16, MOST_LABELS)
    ):
        return Column(title, numbers[:, 0].astype(int), None, np.arange(largest + 1)[:, None])
    if role == "observation" and count > (_MOST_WHOLE if whole else _MOST_FRACTIONS):
        return real
    if not whole and count > _MOST_FRACTIONS:
        raise InputError(f"Column {title!r} holds real numbers, and a log needs discrete actions.")
    labels = numbers[np.unique(codes, return_index=True)[1]]
    names = (
        "+".join(np.format_float_positional(entry + 0, trim="-") for entry in own)
        for own in labels[: MOST_LABELS + 1]
    )
    return _few(Column(title, codes, tuple(names), labels))


def _few(column: Column) -> Column:
    if len(column.names or ()) > MOST_LABELS:
        raise InputError(
            f"Column {column.title!r} has more than {MOST_LABELS:,} labels, the limit."
        )
    return column


def with_first_as_zero(column: Column, starts: Int[np.ndarray, " N"]) -> Column:
    """A word that begins every episode goes first, as it does in a `.POMDP` file."""
    if column.numbers is not None or not column.names or np.ptp(column.codes[starts]):
        return column
    order = np.argsort(np.arange(column.size) != column.codes[0], kind="stable")
    return column._replace(
        codes=np.argsort(order)[column.codes], names=tuple(column.names[place] for place in order)
    )

"""A table with a row for each step, which pandas reads. Rows are numbered as in a spreadsheet."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.errors import InputError, check_fits, choice
from jaxpoac.core.extras import require
from jaxpoac.formats.logs.labels import as_column, refusal
from jaxpoac.logs.log import Column, Log

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_REQUIRED, _OPTIONAL = (
    ("episode", "observation", "action", "reward"),
    ("step", "probability", "terminated"),
)
_FLAGS = dict.fromkeys(("0", "false", "no"), False) | dict.fromkeys(("1", "true", "yes"), True)
_MEMORY_PER_BYTE = 20

Columns = str | Mapping[str, Any] | None


def read_table(path: Path) -> Any:
    pandas = require("pandas", "logs")
    check_fits("This table", _MEMORY_PER_BYTE * path.stat().st_size, "Use a part of its episodes.")
    try:
        if path.suffix.lower() == ".parquet":
            require("pyarrow", "logs")
            with path.open("rb") as file:
                return _numbered(pandas.read_parquet(file))
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = ((place, line) for place, line in enumerate(file) if line.strip(" \t\r\n,;|"))
            skipped, header = next(lines, (0, ""))
            separator = csv.Sniffer().sniff(header, ",;\t| ").delimiter
            file.seek(0)
            options = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "header": None}
            options |= {"skipinitialspace": separator != "\t", "skiprows": skipped}
            frame = pandas.read_csv(file, sep=separator, **options)
    except UnicodeError:
        raise InputError("This file is not UTF-8 text. Save it as CSV UTF-8.") from None
    except InputError:
        raise
    except (csv.Error, ValueError) as error:
        raise InputError(
            "This is no table whose first row is a header that names every column, with no title "
            f"above it ({str(error).strip()})."
        ) from None
    frame.index += 1 + skipped
    return frame.iloc[1:].set_axis(frame.iloc[0], axis=1)


def frame_log(frame: Any, columns: Columns) -> Log:
    """From any library's data frame. Its first row is row 1."""
    pandas = require("pandas", "logs")
    own = frame if isinstance(frame, pandas.DataFrame) else pandas.DataFrame.from_arrow(frame)
    return table_log(_numbered(own), columns)


def _numbered(frame: Any) -> Any:
    frame = frame.reset_index(drop=set(frame.index.names) <= {None, *frame.columns})
    return frame.set_axis(frame.index + 1)


def table_log(frame: Any, columns: Columns) -> Log:
    parts = _chosen(frame, columns)
    cells = {id(part): _stripped(part) for own in parts.values() for part in own}
    empty = {
        key: (own.isna() | (own.dtype == "str" and own == "")).to_numpy()
        for key, own in cells.items()
    }
    kept = ~np.all([*empty.values()], axis=0)
    if not kept.any():
        raise InputError("The table has no rows.")
    for key, own in cells.items():
        if (empty[key] & kept).any():
            raise refusal(own.name, own.index[empty[key] & kept][0], "the cell is empty")
    parts = {role: [cells[id(part)][kept] for part in own] for role, own in parts.items()}
    rows = frame.index.to_numpy()[kept]

    episode = as_column(parts["episode"], rows, "episode").codes if parts["episode"] else rows
    step = _ordinals(parts["step"][0]) if parts["step"] else rows
    order = np.lexsort((step, episode))
    episode, step, rows = episode[order], step[order], rows[order]
    goes_on = np.append(episode[1:] == episode[:-1], False)
    if len(twice := np.flatnonzero(goes_on[:-1] & (step[1:] == step[:-1]))):
        cause = f"its episode has this step already, in row {rows[twice[0]]:,}"
        raise refusal(parts["step"][0].name, rows[twice[0] + 1], cause)
    parts = {role: [part.iloc[order] for part in own] for role, own in parts.items()}
    lengths, notes = np.diff(np.flatnonzero(~goes_on), prepend=-1), []

    probability = _numbers(parts["probability"][0]) if parts["probability"] else None
    if probability is not None:
        _check(parts["probability"][0], (probability > 0) & (probability <= 1), "is not in (0, 1]")
    if parts["terminated"]:
        flags = parts["terminated"][0].astype(str).str.lower().str.removesuffix(".0").map(_FLAGS)
        _check(parts["terminated"][0], flags.notna().to_numpy(), "is neither true nor false")
        ended = flags.to_numpy(bool)
        _check(parts["terminated"][0], ~(ended & goes_on), "ends an episode that has later steps")
        terminated = ended[~goes_on]
    elif (terminated := lengths < lengths.max()).any():
        notes.append(
            f"{terminated.sum():,} episodes are shorter than the longest, and count as ended. If "
            "only their records stop, add a column 'terminated' that is false."
        )
    seen = Column("observation", np.zeros(len(rows), np.int32), None, np.zeros((1, 1)))
    seen = as_column(parts["observation"], rows, "observation") if parts["observation"] else seen
    taken, reward = as_column(parts["action"], rows, "action"), _numbers(parts["reward"][0])
    return Log(seen, taken, reward, probability, rows, lengths, terminated, tuple(notes))


def _chosen(frame: Any, columns: Columns) -> dict[str, list[Any]]:
    """The columns of each role, found whatever their letter case."""
    if isinstance(columns, str):
        pairs = [pair.partition("=") for pair in columns.split(",") if pair.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise InputError(f"`columns` must be like episode=id,action=choice, not {columns!r}.")
        columns = {role: title for role, _, title in pairs}
    given = {
        choice("role in `columns`", role, _REQUIRED + _OPTIONAL): own
        for role, own in (columns or {}).items()
    }
    titles = [str(title).strip() for title in frame.columns]
    folded, found = [title.casefold() for title in titles], {}
    for role in _REQUIRED + _OPTIONAL:
        asked = given.get(role, role if role in _REQUIRED or role in folded else None)
        if isinstance(asked, str) and asked.strip().casefold() not in folded:
            asked = None if asked.strip().lower() == "none" else asked.split("+")
        wanted = [] if asked is None else asked if isinstance(asked, list | tuple) else [asked]
        if (len(wanted) > 1 and role not in _REQUIRED[:3]) or (
            not wanted and role in _REQUIRED[2:]
        ):
            raise InputError(f"`columns` must give the {role} one column.")
        found[role] = []
        for title in (str(own).strip() for own in wanted):
            places = [place for place, own in enumerate(titles) if own == title]
            places = places or [
                place for place, own in enumerate(folded) if own == title.casefold()
            ]
            if len(places) != 1:
                none = f", or {role}=none" * (role in _REQUIRED[:2])
                raise InputError(
                    f"{'Several columns are' if places else 'No column is'} called {title!r}. The "
                    f"header, in the first row, has {', '.join(map(repr, titles[:24]))}. In "
                    f"`columns`, give {role}=NAME{none}."
                )
            found[role].append(frame.iloc[:, places[0]].rename(titles[places[0]]))
    return found


def _stripped(cells: Any) -> Any:
    if cells.dtype.kind in "biufmM" or (len(cells) and np.ndim(cells.iloc[0])):
        return cells
    return cells.astype("str").str.strip()


def _numbers(cells: Any) -> Float[np.ndarray, " T"]:
    numbers = require("pandas", "logs").to_numeric(cells, errors="coerce").to_numpy(float)
    _check(cells, np.abs(numbers) < 1e30, "is not a finite number with a point for decimals")
    return numbers


def _ordinals(cells: Any) -> Int[np.ndarray, " T"]:
    """Steps are numbers, or times in ISO 8601. Only their order counts."""
    pandas = require("pandas", "logs")
    found = pandas.to_numeric(cells, errors="coerce")
    if found.isna().all():
        found = pandas.to_datetime(cells, errors="coerce", format="ISO8601", utc=True)
    _check(cells, found.notna().to_numpy(), "is neither a number nor a time like 2024-12-31 09:30")
    return pandas.factorize(found, sort=True)[0]


def _check(cells: Any, sound: np.ndarray, fault: str) -> None:
    if not sound.all():
        row = cells.index[~sound].min()
        raise refusal(cells.name, row, f"{str(cells.loc[row])[:40]!r} {fault}")

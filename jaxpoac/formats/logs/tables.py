"""A table with a row for each step, which pandas reads. Rows are numbered as in a spreadsheet."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpoac.core.errors import InputError, check_fits, choice
from jaxpoac.core.extras import require
from jaxpoac.formats.logs.labels import as_column, refusal, words
from jaxpoac.logs.log import Column, Log

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_REQUIRED = "episode", "observation", "action", "reward"
_ROLES = *_REQUIRED, "step", "probability", "terminated"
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
    parts = _filled(_chosen(frame, _roles(columns)))
    rows = parts["reward"][0].index.to_numpy()
    episode = _episodes(parts["episode"], rows) if parts["episode"] else rows
    step = _ordinals(parts["step"][0]) if parts["step"] else rows
    order = np.lexsort((step, episode))
    episode, step, rows = episode[order], step[order], rows[order]
    goes_on = np.append(episode[1:] == episode[:-1], False)
    if len(twice := np.flatnonzero(goes_on[:-1] & (step[1:] == step[:-1]))):
        cause = f"this step is repeated, since its episode has it in row {rows[twice[0]]}"
        raise refusal(parts["step"][0].name, rows[twice[0] + 1], cause)
    parts = {role: [part.iloc[order] for part in own] for role, own in parts.items()}
    lengths, notes = np.diff(np.flatnonzero(~goes_on), prepend=-1), []

    probability = _numbers(parts["probability"][0]) if parts["probability"] else None
    if probability is not None:
        _check(parts["probability"][0], (probability > 0) & (probability <= 1), "is not in (0, 1]")
    if parts["terminated"]:
        terminated = _ends(parts["terminated"][0], goes_on)
    elif (terminated := lengths < lengths.max()).any():
        notes.append(
            f"{terminated.sum():,} episodes are shorter than the longest, and count as ended. If "
            "only their records stop, add a column 'terminated' that is false."
        )
    seen = Column("observation", np.zeros(len(rows), np.int32), None, np.zeros((1, 1)))
    seen = as_column(parts["observation"], rows, "observation") if parts["observation"] else seen
    taken, reward = as_column(parts["action"], rows, "action"), _numbers(parts["reward"][0])
    return Log(seen, taken, reward, probability, rows, lengths, terminated, tuple(notes))


def _roles(columns: Columns) -> dict[str, Any]:
    if isinstance(columns, str):
        pairs = [pair.partition("=") for pair in columns.split(",") if pair.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise InputError(f"`columns` must be like episode=id,action=choice, not {columns!r}.")
        columns = {role: title for role, _, title in pairs}
    return {choice("role in `columns`", role, _ROLES): own for role, own in (columns or {}).items()}


def _chosen(frame: Any, given: dict[str, Any]) -> dict[str, list[Any]]:
    """The columns of each role, found whatever their letter case."""
    titles = [str(title).strip() for title in frame.columns]
    folded = [title.casefold() for title in titles]

    def column(role: str, title: str) -> Any:
        places = [at for at, own in enumerate(titles) if own == title]
        places = places or [at for at, own in enumerate(folded) if own == title.casefold()]
        if len(places) != 1:
            raise InputError(
                f"{'Several columns are' if places else 'No column is'} called {title!r}. The "
                f"header, which may have no title above it, has {', '.join(map(repr, titles[:24]))}"
                f". In `columns`, give {role}=NAME{f', or {role}=none' * (role in _ROLES[:2])}."
            )
        return frame.iloc[:, places[0]].rename(titles[places[0]])

    def columns(role: str) -> list[Any]:
        asked = given.get(role, role if role in (*_REQUIRED, *folded) else None)
        if isinstance(asked, str) and asked.strip().casefold() not in folded:
            asked = None if asked.strip().lower() == "none" else asked.split("+")
        wanted = [] if asked is None else asked if isinstance(asked, list | tuple) else [asked]
        if (len(wanted) > 1 and role not in _ROLES[:3]) or (not wanted and role in _ROLES[2:4]):
            raise InputError(f"`columns` must give the {role} one column.")
        return [column(role, str(title).strip()) for title in wanted]

    return {role: columns(role) for role in _ROLES}


def _filled(parts: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Without spaces around the cells, and without empty rows. Any other empty cell is refused."""
    parts = {role: [*map(_stripped, own)] for role, own in parts.items()}
    cells = [part for own in parts.values() for part in own]
    empty = np.array([own.isna() | (own.dtype == "str" and own == "") for own in cells], bool)
    if not (kept := ~empty.all(axis=0)).any():
        raise InputError("The table has no rows.")
    if len(gaps := np.argwhere((empty & kept).T)):
        raise refusal(cells[gaps[0, 1]].name, cells[0].index[gaps[0, 0]], "the cell is empty")
    return {role: [part[kept] for part in own] for role, own in parts.items()}


def _episodes(parts: list[Any], rows: Int[np.ndarray, " T"]) -> Int[np.ndarray, " T"]:
    """Shorter names go first, so that numbers keep their order."""
    codes, names = words(parts, rows)
    return np.argsort(np.argsort(names.str.len(), kind="stable"))[codes]


def _ends(cells: Any, goes_on: Bool[np.ndarray, " T"]) -> Bool[np.ndarray, " N"]:
    flags = cells.astype("str").str.lower().str.removesuffix(".0").map(_FLAGS)
    _check(cells, flags.notna().to_numpy(), "is neither true nor false")
    _check(cells, ~(flags.to_numpy(bool) & goes_on), "ends an episode that has later steps")
    return flags.to_numpy(bool)[~goes_on]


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

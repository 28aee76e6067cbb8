"""What a command has to say, for programs and for people."""

import dataclasses
import math
import sys
from typing import Any

from rich import filesize
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxpoac.core.errors import printable
from jaxpoac.core.rows import Rows as Rows
from jaxpoac.core.rows import figure as figure
from jaxpoac.formats.runs.folders import strict_json


@dataclasses.dataclass(frozen=True)
class Report:
    facts: dict[str, Any]
    sections: dict[str, Rows]
    """Labelled lines under each title. A section without lines is left out."""
    failed: bool = False

    def as_json(self) -> str:
        return strict_json(self.facts)

    def as_text(self) -> str:
        console = Console()
        with console.capture() as capture:
            for title, rows in self.sections.items():
                if rows:
                    console.print(_text(title, "bold"), soft_wrap=True)
                    console.print(_table(rows), "")
        return "\n".join(line.rstrip() for line in capture.get().rstrip().split("\n"))


def sampled(value: Any, error: Any, episodes: Any) -> str:
    """A measured value. A saved summary has None for NaN, and format 3 stored no error."""
    source = f"{episodes:,} fresh episodes" if episodes else "the learner's own few episodes"
    known = error is not None and math.isfinite(error)
    return (
        f"{figure(value)} (standard error {f'{error:.2g}' if known else 'unknown'}, from {source})"
    )


def size(count: int) -> str:
    return filesize.decimal(count)


def _table(rows: Rows) -> Table:
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(style="cyan", overflow="fold")
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _text(text: str, style: str = "") -> Text:
    """Names and paths are users' text: never markup, and never terminal codes."""
    encoding = sys.stdout.encoding or "utf-8"
    return Text(printable(text).encode(encoding, "backslashreplace").decode(encoding), style)

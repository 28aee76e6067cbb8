"""The records: a line of JSON for each run, which its task, variant, steps and seed identify.

A record's `commit` is that of the code that ran, unless it has `carried`. Then the run is older
than that rule, and the commit is the one that added its figure, to a "record" or to a "page".
"""

import hashlib
import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PUBLISHED = ROOT / "docs" / "field.jsonl"
Record = dict[str, Any]


class Run(NamedTuple):
    task: str
    variant: str
    steps: int
    seed: int


def read(path: Path) -> dict[Run, Record]:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {Run(*map(row.get, Run._fields)): row for row in map(json.loads, lines)}


def add(path: Path, run: Run, record: Record) -> None:
    """It replaces an earlier record of the run. A write that is cut short loses no other."""
    rows = sorted((read(path) | {run: run._asdict() | record}).items())
    draft = path.with_name(f"{path.name}.part")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text("".join(json.dumps(row) + "\n" for _, row in rows), encoding="utf-8")
    draft.replace(path)


def seeds_of(records: dict[Run, Record], task: str, variant: str, steps: int) -> list[Record]:
    return [records[run] for run in sorted(records) if run[:3] == (task, variant, steps)]


def commit(root: Path = ROOT) -> str:
    """The checkout's commit. If the code has changed since, `+` and a digest of it follow."""

    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", root, *words], text=True).strip()

    head, folders = git("rev-parse", "--short=7", "HEAD"), ("jaxpoac", "benchmarks")
    if not git("status", "--porcelain", "--", *folders):
        return head
    files = sorted(path for folder in folders for path in (root / folder).rglob("*.py"))
    return f"{head}+{hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:7]}"

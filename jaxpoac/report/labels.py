"""A sweep's settings as short text, and which of them make a task and which a way of learning."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxpoac.core.errors import printable

Named = Mapping[str, Any]
PATH_KEYS = ("env", "candidates", "init")
_OF_TASK = ("env", "task", "horizon")


def shown(value: Any) -> str:
    """A setting as text, with control characters spelt out."""
    return printable(f"{value:,}" if type(value) is int else "–" if value is None else str(value))


def label(settings: Named, keys: Sequence[str]) -> str:
    return ", ".join(
        shown(value) if key in ("env", "method", "search") else f"{key} {shown(value)}"
        for key in keys
        if (value := settings.get(key)) is not None
    )


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Each path without its folders, but for those that tell it from another."""
    parts = {path: re.split(r"/", path.removeprefix("python:").rstrip("/")) for path in paths}
    names: dict[str, str] = {}
    for kept in range(1, max(map(len, parts.values()), default=0) + 1):
        ends = {path: "/".join(own[-kept:]) for path, own in parts.items()}
        counts = Counter(ends.values())
        names = {path: end for path, end in ends.items() if counts[end] == 1} | names
    # A slash in a Gymnasium id or in an option is no folder.
    return {
        path: path if re.match(r"(?!python:)\w[\w-]+:", path) else names.get(path, path)
        for path in parts
    }


def divide_keys(
    points: Sequence[Named], axes: Sequence[str], also_of_task: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """The keys that name a task, and those that vary within one."""
    of_task = [key for key in axes if key.partition(".")[0] in (*_OF_TASK, *also_of_task)]
    tasks = defaultdict(list)
    for settings in points:
        tasks[label(settings, of_task)].append(settings)
    of_way = [
        key
        for key in axes
        if any(len({settings.get(key) for settings in alike}) > 1 for alike in tasks.values())
    ]
    return list(dict.fromkeys(["env", *of_task])), of_way

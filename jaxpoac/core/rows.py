"""Results as people read them."""

from collections.abc import Sequence

Rows = Sequence[tuple[str, str]]
"""Lines of text, each with its label."""


def figure(value: float | None) -> str:
    return "unknown" if value is None else f"{value + 0.0:.6g}"

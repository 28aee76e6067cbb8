"""Timing that the benchmarks share."""

from collections.abc import Callable

from jaxpoac.runs.profile import phases


def in_turns(*functions: Callable[[], object], turns: int = 3) -> list[float]:
    """Each function's fastest call. Taking turns keeps a slow spell from falling on one alone."""
    seconds = [[best_seconds(each, 1, 0.5) for each in functions] for _ in range(turns)]
    return [min(column) for column in zip(*seconds, strict=True)]


def best_seconds(function: Callable[[], object], repeats: int = 5, at_least: float = 1.5) -> float:
    return phases.best_seconds(function, repeats=repeats, at_least=at_least)

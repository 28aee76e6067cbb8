"""Timing that the benchmarks share."""

import time
from collections.abc import Callable

import jax


def in_turns(*functions: Callable[[], object], turns: int = 3) -> list[float]:
    """Each function's fastest call. Taking turns keeps a slow spell from falling on one alone."""
    seconds = [[best_seconds(each, 1, 0.5) for each in functions] for _ in range(turns)]
    return [min(column) for column in zip(*seconds, strict=True)]


def best_seconds(function: Callable[[], object], repeats: int = 5, at_least: float = 1.5) -> float:
    """The fastest call after a warm-up one, over `repeats` calls and `at_least` seconds."""
    jax.block_until_ready(function())
    times: list[float] = []
    while len(times) < repeats or sum(times) < at_least:
        began = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - began)
    return min(times)

"""Bounds on the optimum with no horizon, for as long as the caller can wait."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_seed
from jaxpoac.exact.discounted.blocks import cut_into_blocks
from jaxpoac.exact.discounted.linear import discounted_form
from jaxpoac.exact.discounted.policies import controller_policy
from jaxpoac.exact.discounted.search import Tightening
from jaxpoac.policies.beliefs import BeliefPolicy

SECONDS, PRECISION = 10.0, 1e-3


class Solution(NamedTuple):
    """The optimum lies from `lower` to `upper`, and `policy` is worth at least `lower`."""

    lower: float
    upper: float
    policy: BeliefPolicy
    stopped_by: str
    """One of "precision", "time", "interrupt" and "memory"."""
    seconds: float


def solve(
    model: Env,
    *,
    seconds: float = SECONDS,
    precision: float = PRECISION,
    seed: int = 0,
    progress: Callable[[float, float, float], None] | None = None,
) -> Solution:
    """Bound the best infinite discounted sum. Any horizon that `model` has is ignored.

    It stops once the bounds are within `precision`, after `seconds`, or at Ctrl-C. `progress` is
    called often, with the seconds so far and the two bounds.

    Args:
        model: A model whose tables or matrices are known.
        seconds: The time allowed, compilation included. The first bounds are always finished.
        precision: The gap between the bounds at which to stop.
        seed: The seed of the random draws.
        progress: A function to call as the bounds move.

    Returns:
        `lower` and `upper`, a `policy` that earns at least `lower`, and what it was `stopped_by`.

    Examples:
        >>> found = exact.solve(jaxpoac.load("tiger"), precision=0.01)
        >>> round(found.lower, 1), found.stopped_by
        (19.4, 'precision')
    """
    began = time.perf_counter()
    if not seconds >= 0:
        raise InputError(f"`seconds` must be 0 or more, not {seconds}.")
    if not 0 < precision < math.inf:
        raise InputError(f"`precision` must be a positive number, not {precision}.")
    with _noting_interrupts() as interrupted:

        def stop() -> bool:
            return interrupted.is_set() or time.perf_counter() - began >= seconds

        blocks = cut_into_blocks(discounted_form(model))
        work = Tightening(blocks, precision, check_seed("seed", seed), stop)
        for lower, upper in work.bounds():
            if progress is not None:
                progress(time.perf_counter() - began, lower, upper)
            if stop():
                break
        causes = {"precision": upper - lower <= precision, "interrupt": interrupted.is_set()}
        cause = next((name for name, held in (causes | {"time": stop()}).items() if held), "memory")
        policy = controller_policy(work.controller)
    return Solution(lower, upper, policy, cause, time.perf_counter() - began)


@contextlib.contextmanager
def _noting_interrupts() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that no update is left half done."""
    interrupted, usual = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield interrupted
        return

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, usual)

"""What differs between a CPU and an accelerator: the memory, and the best form of a loop."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax

from jaxpoac.core.errors import TooLargeError, check_fits, memory_limit
from jaxpoac.core.pytrees import take

_MEMORY_SHARE = 0.6
FUSED_STEPS = 32
"""A `turn` for steps of plain arithmetic, which the compiler then fuses into a few kernels."""
_TURN_SIZE = 50_000
"""The most operations in a turn of `scan_large_steps`, which bounds the time to compile it."""
_USES_PER_STEP = 128
"""A turn takes a further step for every so many runs of its program, which must repay compiling."""


def accelerator_room() -> float | None:
    """The bytes of one accelerator that a batch may fill. A CPU states no size."""
    size = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return _MEMORY_SHARE * size if size else None


def device_limit() -> float:
    """The most bytes for one table of a learner. An accelerator raises the default limit."""
    room = None if "JAXPOAC_MEMORY_GB" in os.environ else accelerator_room()
    return max(room or 0, memory_limit())


def check_fits_device(what: str, size_bytes: float, remedy: str) -> None:
    """As `check_fits`, for what a learner holds."""
    check_fits(what, size_bytes, remedy, device_limit())


def check_indexable(what: str, entries: int) -> None:
    if entries >= 2**31:
        raise TooLargeError(
            f"{what} would have {entries:,} entries, and the limit is 2^31, since indices are "
            "int32. Lower `memory`, `horizon` or `batch`, or use a smaller model."
        )


def scan_steps(
    step: Callable[[Any, Any], Any], first: Any, steps: Any, reverse: bool = False, turn: int = 2
) -> Any:
    """`lax.scan`. An accelerator pays for each turn of a loop, so there one takes `turn` steps."""
    scan = functools.partial(jax.lax.scan, step, reverse=reverse)
    fewer_turns = functools.partial(scan, unroll=turn)
    return jax.lax.platform_dependent(first, steps, cpu=scan, default=fewer_turns)


def scan_large_steps(
    step: Callable[[Any, Any], Any], first: Any, steps: Any, uses: int = 2**31
) -> Any:
    """`scan_steps` for a step of any size, in a program that runs `uses` times.

    A turn takes as many steps as are worth compiling.
    """
    step = jax.jit(step)
    room = _TURN_SIZE // _size(step.trace(first, take(steps, 0)).jaxpr)
    room = max(min(room, uses // _USES_PER_STEP), 2)
    return scan_steps(step, first, steps, turn=2 ** (room.bit_length() - 1))


def _size(jaxpr: Any) -> int:
    inner = (own for eqn in jaxpr.eqns for own in jax.tree.leaves(eqn.params))
    return len(jaxpr.eqns) + sum(_size(own) for own in inner if hasattr(own, "eqns"))

"""Readings with a large offset, such as a clock's, whose differences float32 would round away."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jaxpoac.core.errors import InputError

_LEAST_OFFSET, _LARGE_OFFSET, _LEAST_REFUSED = 16, 2**10, 2**16
_COARSE, _BLURRED, _NOISE = 2.0**-16, 2.0**-21, 2.0**-48
"""As shares of a reading: some 200 float32 values, a handful, and float64's own rounding."""
NEAR = 2.0**-7
"""As a share of an origin. A float32 value this near to it has not yet been measured from it."""


def suited_origins(
    readings: Float[np.ndarray, "N K"], moves: Float[np.ndarray, " K"] | float = 0.0
) -> Float[np.ndarray, " K"]:
    """What to subtract from each coordinate. It is 0 wherever float32 does well enough.

    `moves` are the largest changes within an episode, which a random start can dwarf.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        size, spread = np.abs(readings).max(axis=0), np.ptp(readings, axis=0)
        rounded = (readings != readings.astype(np.float32)).any(axis=0)
    fine = np.where(size >= _LARGE_OFFSET, _COARSE, _BLURRED) * size
    narrow = (size >= _LEAST_OFFSET) & (_NOISE * size < spread) & (spread < fine)
    creeps = (size >= _LEAST_REFUSED) & blurs(moves, size) & (spread < NEAR * size)
    origins, leeway = np.zeros(len(size)), np.where(narrow, 100, 1) * spread
    for place in np.flatnonzero(rounded & (narrow | creeps)):
        # The roundest number nearby, which other readings of the same kind would also give.
        first = readings[0, place]
        rounds = (float(f"{first:.{digits}e}") for digits in range(17))
        origins[place] = next(one for one in rounds if abs(one - first) <= leeway[place])
    return origins


def blurs(moves: Any, size: Float[np.ndarray, " K"]) -> Bool[np.ndarray, " K"]:
    """Whether float32 cannot show these changes in readings of this size."""
    return (_NOISE * size < moves) & (moves < 2.0**-24 * size)


def from_origin(readings: Any, origin: Float[np.ndarray, "..."]) -> Any:
    """`readings - origin`, kept just clear of the origin so that it is not subtracted again."""
    measured, clear = readings - origin, 1.01 * NEAR * np.abs(origin)
    return measured + (abs(measured - origin) < clear) * (origin + clear - measured).clip(
        0, 2 * clear
    )


def refuse_offsets(field: str, readings: np.ndarray, shape: tuple[int, ...]) -> None:
    """For `readings[time,...,*shape]` that have no origin, and so are about to be rounded."""
    if readings.dtype == np.float32 or readings.dtype.itemsize < 4 or not readings.size:
        return
    steps = len(readings) if readings.ndim > len(shape) else 1
    rows = readings.reshape(steps, -1, np.prod(shape, dtype=int)).astype(np.float64)
    with np.errstate(invalid="ignore"):
        origins = suited_origins(np.concatenate(rows), np.ptp(rows, axis=0).max(axis=0))
    if abs(origin := origins[place := np.abs(origins).argmax()]) >= _LEAST_REFUSED:
        index = [*map(int, np.unravel_index(place, shape))] if shape else ""
        raise InputError(
            f"{field}{index} stays so close to {origin:.17g} that float32, in which learners "
            "work, would round its differences away. Subtract that number from it."
        )

"""Readings with a large offset, such as a clock's, whose differences float32 would round away."""

import numpy as np
from jaxtyping import Float

from jaxpoac.core.errors import InputError

_LEAST_OFFSET, _LEAST_REFUSED = 16, 2**16
_COARSE, _NOISE = 2.0**-16, 2.0**-48
"""As shares of a reading: a spread of some 200 float32 values, and float64's own rounding."""


def suited_origins(readings: Float[np.ndarray, "N K"]) -> Float[np.ndarray, " K"]:
    """What to subtract from each coordinate. It is 0 wherever float32 does well enough."""
    with np.errstate(over="ignore", invalid="ignore"):
        size, spread = np.abs(readings).max(axis=0), np.ptp(readings, axis=0)
        rounded = (readings != readings.astype(np.float32)).any(axis=0)
    lost = rounded & (size >= _LEAST_OFFSET) & (_NOISE * size < spread) & (spread < _COARSE * size)
    origins = np.zeros(len(size))
    for place in np.flatnonzero(lost):
        # The roundest number nearby, which other readings of the same kind would also give.
        first = readings[0, place]
        rounds = (float(f"{first:.{digits}e}") for digits in range(17))
        origins[place] = next(one for one in rounds if abs(one - first) <= 100 * spread[place])
    return origins


def refuse_offsets(field: str, readings: np.ndarray, shape: tuple[int, ...]) -> None:
    """For `readings[...,*shape]` that have no origin, and so are about to be rounded."""
    if readings.dtype == np.float32 or readings.dtype.itemsize < 4 or not readings.size:
        return
    origins = suited_origins(readings.reshape(-1, np.prod(shape, dtype=int)).astype(np.float64))
    if abs(origin := origins[place := np.abs(origins).argmax()]) >= _LEAST_REFUSED:
        index = [*map(int, np.unravel_index(place, shape))] if shape else ""
        raise InputError(
            f"{field}{index} stays so close to {origin:.17g} that float32, in which learners "
            "work, would round its differences away. Subtract that number from it."
        )

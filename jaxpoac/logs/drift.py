"""Whether a task changes with the step in a way that a prediction from the past does not follow."""

import numpy as np
from jaxtyping import Float

from jaxpoac.logs.intervals import Influenced, UnsupportedError
from jaxpoac.logs.log import Log

_SPANS = 64


def check_steady(log: Log, foreseen: Float[np.ndarray, "2 T"], found: Influenced) -> None:
    """`foreseen` is each step's expected reward, and its chance of ending the episode.

    Errors that follow the step must be plain, and add up to more than the interval, to count.
    """
    span = log.step.astype(np.int64) * min(_SPANS, log.horizon) // log.horizon
    rows = np.bincount(span)
    # An end costs about what the rest of an episode would have paid.
    costs = 1, np.abs(log.reward).sum() / len(log.lengths) / 2
    for errors, cost in zip(np.stack([log.reward, log.ends]) - foreseen, costs, strict=True):
        sums = np.bincount(span, errors)
        variances = np.maximum(np.bincount(span, errors**2), rows * (errors**2).mean()) + 1e-300
        plain = (sums**2 / variances).sum() > len(rows) + 6 * np.sqrt(2 * len(rows)) + 10
        drift = cost * np.abs(np.cumsum(sums)).max() / len(log.lengths)
        if plain and drift > max(np.ptp(found.interval()) / 2, 1e-3 * costs[1]):
            raise UnsupportedError(
                "The rewards or the endings change with the step, in a way that the rest of the "
                "log does not explain. Put the step, or its stage, in the observation."
            )

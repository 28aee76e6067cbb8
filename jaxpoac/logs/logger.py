"""The *logger*, who chose the log's actions, as far as the recent past explains its choices."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpoac.logs.log import joined_codes
from jaxpoac.logs.symbols import Coded

_LAGS = 3
_PRIOR_ROWS = 8.0
"""How many rows a context borrows from the shorter one that it refines."""


class Logger(NamedTuple):
    probability: Float[np.ndarray, " T"]
    """How often each action was taken in its context."""
    foreseen: Float[np.ndarray, " T"]
    """The same from the other rows alone."""
    remembers: bool
    """Whether earlier steps explain anything. One who saw the hidden state would seem to."""


def estimated_logger(steps: Coded) -> Logger:
    """The context takes in each fact that makes the actions plainly likelier, leaving one out."""
    log, action = steps.log, steps.action
    facts = [np.zeros_like(action), log.step == 0, steps.symbol, log.step]
    paid = joined_codes(action, steps.coarse)
    present = len(facts)
    for lag in range(1, min(_LAGS + 1, log.horizon)):
        facts += [log.shifted(codes, -lag) for codes in (action, paid, steps.symbol)]
    context, even = facts[0], np.full(len(action), 1 / log.action.size)
    found = Logger(even, even, False)
    for place, fact in enumerate(facts):
        finer = joined_codes(context, fact)
        pair = joined_codes(finer, action)
        alike, rows = np.bincount(pair)[pair], np.bincount(finer)[finer]
        foreseen = (alike - 1 + _PRIOR_ROWS * found.foreseen) / (rows - 1 + _PRIOR_ROWS)
        gain = np.log(foreseen / found.foreseen)
        if not place or gain.sum() > 2 * np.linalg.norm(gain):
            context, found = finer, Logger(alike / rows, foreseen, place >= present)
    return found

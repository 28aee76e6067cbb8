"""The *logger*, who chose the log's actions, as far as the recent past explains its choices."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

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
    """Its context takes in the most telling fact, for as long as one is plainly telling."""
    log, action = steps.log, steps.action
    facts = [log.step == 0, steps.symbol, log.step]
    present, paid = len(facts), joined_codes(action, steps.coarse)
    for lag in range(1, min(_LAGS + 1, log.horizon)):
        facts += [log.shifted(codes, -lag) for codes in (action, paid, steps.symbol)]

    def given(context: Int[np.ndarray, " T"], prior: Any, remembers: bool) -> Logger:
        pair = joined_codes(context, action)
        alike, rows = np.bincount(pair)[pair], np.bincount(context)[context]
        foreseen = (alike - 1 + _PRIOR_ROWS * prior) / (rows - 1 + _PRIOR_ROWS)
        return Logger(alike / rows, foreseen, remembers)

    found = given(context := np.zeros_like(action), 1 / log.action.size, False)
    while True:
        tried = (given(joined_codes(context, fact), found.foreseen, False) for fact in facts)
        best = int(np.argmax([np.log(own.foreseen).sum() for own in tried]))
        context = joined_codes(context, facts[best])
        finer = given(context, found.foreseen, found.remembers or best >= present)
        gain = np.log(finer.foreseen / found.foreseen)
        if gain.sum() <= 2 * np.linalg.norm(gain) + 1:
            return found
        found = finer

"""Dividing a budget among learning, the heat that chooses a policy, and its measurement."""

import math
from typing import NamedTuple

from jaxpoac.core.env import fading_steps
from jaxpoac.core.errors import InputError, check_count

STEPS = 32
"""How far each stream goes in a round."""
FINALISTS = 4
_STREAMS, _LEAST_RACERS = 64, 8
_LEAST_ROUNDS, _MOST_ROUNDS = 16, 50_000
_RACE_SHARE = 1 / 32
"""Of the budget, for each of the heat and the measurement."""


class StreamBudget(NamedTuple):
    batch: int
    learning_rounds: int
    racers: int
    """How many of the streams play in the heat, and in the measurement."""
    race_rounds: int
    """Of each of those two."""
    reach: int
    """The horizon or, if sooner, where the discount has made rewards negligible."""

    @property
    def rounds(self) -> int:
        return self.learning_rounds + 2 * self.race_rounds


def divide_streams(steps: int, batch: int | None, horizon: int, discount: float) -> StreamBudget:
    steps = check_count("steps", steps)
    # Only a budget too large for the history's rows widens the rounds.
    wide = _STREAMS * -(-steps // (_STREAMS * STEPS * _MOST_ROUNDS))
    batch = wide if batch is None else check_count("batch", batch, _LEAST_RACERS)
    if batch % FINALISTS:
        raise InputError(f"batch must be a multiple of {FINALISTS}, not {batch}.")
    reach = int(min(horizon, fading_steps(discount)))

    # Episodes that begin in the last `reach` steps do not count, so the streams are few and long.
    each = int(steps * _RACE_SHARE)
    racers = min(max(each // (4 * reach) // FINALISTS * FINALISTS, _LEAST_RACERS), batch)
    race_rounds = max(each // (racers * STEPS), -(-reach // STEPS))
    learning_rounds = (steps - 2 * racers * race_rounds * STEPS) // (batch * STEPS)
    if learning_rounds < _LEAST_ROUNDS:
        enough = 2 * _LEAST_RACERS * (reach + STEPS) + (_LEAST_ROUNDS + 1) * batch * STEPS
        enough = math.ceil(enough / (1 - 2 * _RACE_SHARE))
        raise InputError(
            f"steps is {steps:,}, too few to learn with {batch} streams and then measure episodes "
            f"of up to {reach:,} steps. Raise `steps` to {enough:,} or more."
        )
    if learning_rounds > (most := 2 * _MOST_ROUNDS):
        raise InputError(
            f"That is {learning_rounds:,} rounds; the limit is {most:,}. Raise `batch`."
        )
    return StreamBudget(batch, learning_rounds, racers, race_rounds, reach)

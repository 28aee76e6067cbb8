"""Dividing a budget among learning, the heat that chooses a policy, and its measurement."""

import math
from typing import NamedTuple

from jaxpoac.core.env import fading_steps
from jaxpoac.core.errors import InputError, TooFewStepsError, check_count
from jaxpoac.core.spaces import MAX_COUNT

_LEAST_STEPS_PER_STREAM, _MOST_ROUNDS = 512, 50_000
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
    fades: bool
    """Whether it is the latter."""

    @property
    def rounds(self) -> int:
        return self.learning_rounds + 2 * self.race_rounds


def divide_streams(
    steps: int,
    batch: int | None,
    horizon: int,
    discount: float,
    *,
    length: int,
    usual_batch: int,
    finalists: int,
) -> StreamBudget:
    """Each stream takes `length` steps in a round."""
    steps, least_racers = check_count("steps", steps), 2 * finalists
    # Only a budget too large for the history's rows widens the rounds.
    wide = usual_batch * -(-steps // (usual_batch * length * _MOST_ROUNDS))
    batch = wide if batch is None else check_count("batch", batch, least_racers)
    if batch % finalists:
        raise InputError(f"batch must be a multiple of {finalists}, not {batch}.")
    reach, fades = int(min(horizon, fading_steps(discount))), fading_steps(discount) <= horizon

    def divided(steps: int) -> StreamBudget:
        # Episodes that begin in the last `reach` steps do not count, so streams are few and long.
        each = int(steps * _RACE_SHARE)
        racers = min(max(each // (4 * reach) // finalists * finalists, least_racers), batch)
        race_rounds = max(each // (racers * length), -(-reach // length))
        learning_rounds = (steps - 2 * racers * race_rounds * length) // (batch * length)
        return StreamBudget(batch, learning_rounds, racers, race_rounds, reach, fades)

    budget, least = divided(steps), -(-_LEAST_STEPS_PER_STREAM // length)
    if budget.learning_rounds < least:
        enough = 2 * least_racers * (reach + length) + (least + 3) * batch * length
        enough = math.ceil(enough / (1 - 2 * _RACE_SHARE))
        more = f"Raise `steps` to {enough:,} or more"
        raise TooFewStepsError(
            f"steps is {steps:,}, too few to learn with {batch} streams and then measure episodes "
            f"of up to {reach:,} steps. {more if enough <= MAX_COUNT else 'Lower `batch`'}."
        )
    if budget.learning_rounds > (most := 2 * _MOST_ROUNDS):
        raise InputError(
            f"That is {budget.learning_rounds:,} rounds; the limit is {most:,}. Raise `batch`."
        )
    return budget

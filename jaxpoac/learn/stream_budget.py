"""Dividing a budget among learning, the heat that chooses a policy, and its measurement."""

import math
from collections.abc import Callable
from typing import NamedTuple

from jaxpoac.core.env import fading_steps
from jaxpoac.core.errors import InputError, TooFewStepsError, check_count
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.learn.counters import MAX_STEPS

_LEAST_STEPS_PER_STREAM = 512
_MOST_ROUNDS = 10**9
"""Each round draws two keys by an int32."""
_RACE_SHARE = 1 / 32
"""Of the budget, for each of the heat and the measurement."""
_MOST_RACE_STEPS = 2**26
"""Of each. More would add nothing to a mean that is kept in float32."""
_BYTES_PER_STREAM, _LEAST_WIDE_ROUNDS = 2**23, 2000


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


def default_batch(
    usual: int,
    steps: int,
    length: int,
    devices: int,
    room: float | None,
    fits: Callable[[int], bool],
) -> int:
    """The least multiple of `usual` that `devices` divides, doubled to fill accelerators.

    `room` is the bytes of one of them, which stands for its size, or None for a CPU. The doubling
    stops before the budget would buy too few rounds, and before a round no longer `fits`.
    """
    batch, filling = math.lcm(usual, devices), devices * (room or 0) / _BYTES_PER_STREAM
    while 2 * batch <= min(filling, steps / (length * _LEAST_WIDE_ROUNDS)) and fits(2 * batch):
        batch *= 2
    return batch


def check_steps(steps: object) -> int:
    return check_count("steps", steps, maximum=MAX_STEPS)


def divide_streams(
    steps: int,
    batch: int,
    horizon: int,
    discount: float,
    *,
    length: int,
    finalists: int,
    devices: int = 1,
) -> StreamBudget:
    """Each stream takes `length` steps in a round."""
    steps, least_racers = check_steps(steps), 2 * finalists
    batch = check_count("batch", batch, least_racers)
    if batch % finalists:
        raise InputError(f"batch must be a multiple of {finalists}, not {batch}.")
    if batch % devices:
        raise InputError(f"`devices` is {devices}, and must divide `batch`, which is {batch:,}.")
    reach, fades = int(min(horizon, fading_steps(discount))), fading_steps(discount) <= horizon

    def divided(steps: int) -> StreamBudget:
        # Episodes that begin in the last `reach` steps do not count, so streams are few and long.
        each = min(int(steps * _RACE_SHARE), _MOST_RACE_STEPS)
        racers = min(max(each // (4 * reach) // finalists * finalists, least_racers), batch)
        race_rounds = max(each // (racers * length), -(-reach // length))
        learning_rounds = (steps - 2 * racers * race_rounds * length) // (batch * length)
        return StreamBudget(batch, learning_rounds, racers, race_rounds, reach, fades)

    budget, least = divided(steps), -(-_LEAST_STEPS_PER_STREAM // length)
    if budget.learning_rounds < least:
        enough = 2 * least_racers * (reach + length) + (least + 3) * batch * length
        enough = math.ceil(enough / (1 - 2 * _RACE_SHARE))
        # Where the shortest run would take billions of steps, the batch is at fault.
        more = f"Raise `steps` to {enough:,} or more" if enough <= MAX_COUNT else "Lower `batch`"
        raise TooFewStepsError(
            f"steps is {steps:,}, too few to learn with {batch} streams and then measure episodes "
            f"of up to {reach:,} steps. {more}."
        )
    if budget.learning_rounds > _MOST_ROUNDS:
        raise InputError(
            f"That is {budget.learning_rounds:,} rounds; the limit is {_MOST_ROUNDS:,}. "
            "Raise `batch`."
        )
    return budget

"""Dividing a budget among learning, comparing the candidates, and measuring the winner."""

import math
from collections.abc import Callable
from typing import NamedTuple

from jaxpoac.core.env import fading_steps
from jaxpoac.core.errors import InputError, TooFewStepsError, check_count
from jaxpoac.core.spaces import MAX_COUNT
from jaxpoac.learn.counters import MAX_STEPS

_LEAST_STEPS_PER_ENV = 512
_MOST_ROUNDS = 10**9
"""Each round draws two keys by an int32."""
_EVALUATION_SHARE = 1 / 32
"""Of the budget, for each of the comparison and the measurement."""
_MOST_EVALUATION_STEPS = 2**26
"""Of each. More would add nothing to a mean that is kept in float32."""
_LEAST_MEASURED = 4
"""Episodes, and so environments."""
_BYTES_PER_ENV, _LEAST_WIDE_ROUNDS = 2**23, 2000


class ParallelBudget(NamedTuple):
    batch: int
    learning_rounds: int
    candidates: int
    measured: int
    """How many environments play after learning."""
    trial_rounds: int
    """Of each candidate."""
    winner_rounds: int
    reach: int
    """The horizon or, if sooner, where the discount has made rewards negligible."""
    fades: bool
    """Whether it is the latter."""

    @property
    def comparing_rounds(self) -> int:
        return self.candidates * self.trial_rounds

    @property
    def rounds(self) -> int:
        return self.learning_rounds + self.comparing_rounds + self.winner_rounds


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
    batch, filling = math.lcm(usual, devices), devices * (room or 0) / _BYTES_PER_ENV
    while 2 * batch <= min(filling, steps / (length * _LEAST_WIDE_ROUNDS)) and fits(2 * batch):
        batch *= 2
    return batch


def check_steps(steps: object) -> int:
    return check_count("steps", steps, maximum=MAX_STEPS)


class Rounds(NamedTuple):
    """What a budget is divided for."""

    length: int
    """Steps of each environment in a round."""
    candidates: int
    horizon: int
    discount: float

    def pays(self, steps: int, batch: int) -> bool:
        return self._divided(steps, batch).learning_rounds * self.length >= _LEAST_STEPS_PER_ENV

    def divide(self, steps: int, batch: int, devices: int = 1) -> ParallelBudget:
        steps, batch = check_steps(steps), check_count("batch", batch, _LEAST_MEASURED)
        if batch % devices:
            raise InputError(
                f"`devices` is {devices}, and must divide `batch`, which is {batch:,}."
            )
        budget = self._divided(steps, batch)
        if not self.pays(steps, batch):
            enough = (self.candidates + _LEAST_MEASURED) * (budget.reach + self.length)
            enough += (math.ceil(_LEAST_STEPS_PER_ENV / self.length) + 3) * batch * self.length
            enough = math.ceil(enough / (1 - 2 * _EVALUATION_SHARE))
            # Where the shortest run would take billions of steps, the batch is at fault.
            more = (
                f"Raise `steps` to {enough:,} or more" if enough <= MAX_COUNT else "Lower `batch`"
            )
            raise TooFewStepsError(
                f"steps is {steps:,}, too few to learn with {batch} environments and then measure "
                f"episodes of up to {budget.reach:,} steps. {more}."
            )
        if budget.learning_rounds > _MOST_ROUNDS:
            raise InputError(
                f"That is {budget.learning_rounds:,} rounds; the limit is {_MOST_ROUNDS:,}. "
                "Raise `batch`."
            )
        return budget

    def _divided(self, steps: int, batch: int) -> ParallelBudget:
        length, candidates, fading = self.length, self.candidates, fading_steps(self.discount)
        reach, each = (
            int(min(self.horizon, fading)),
            min(int(steps * _EVALUATION_SHARE), _MOST_EVALUATION_STEPS),
        )
        least_rounds = -(-reach // length)

        # One environment gives a lead no standard error, so it is the last resort.
        for least in (2, 1):
            # Both phases have one width, so that they share a program that steps only those.
            envs = min(max(each // (candidates * least_rounds * length), least), batch)
            rounds = each // (envs * length)
            trial = max(rounds // candidates, least_rounds)
            last = max(rounds, least_rounds * -(-_LEAST_MEASURED // envs))
            left = steps - (candidates * trial + last) * envs * length
            if (learning := left // (batch * length)) * length >= _LEAST_STEPS_PER_ENV:
                break
        return ParallelBudget(
            batch, learning, candidates, envs, trial, last, reach, fading <= self.horizon
        )

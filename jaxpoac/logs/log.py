"""Recorded episodes, as one row for each step."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpoac.core.errors import InputError
from jaxpoac.models.dynamics import Names

MOST_LABELS = 4096


class Column(NamedTuple):
    """The observations or the actions. Each row holds the number of a *label*."""

    title: str
    codes: Int[np.ndarray, " T"]
    names: tuple[str, ...] | None
    """None where the labels are whole numbers that stand for themselves, or are real."""
    numbers: Float[np.ndarray, "K D"] | None
    """Each label as numbers, if it has that form."""
    real: bool = False
    """Whether every row is a label of its own."""

    @property
    def size(self) -> int:
        return len(self.names or self.numbers)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """Episodes end to end, from `load_log`.

    Attributes:
        reward: Of each step.
        probability: Each action's, or None if they were not recorded.
        lengths: Each episode's steps.
        terminated: Whether the task ended each episode. Otherwise only its record stops.
    """

    observation: Column
    action: Column
    reward: Float[np.ndarray, " T"]
    probability: Float[np.ndarray, " T"] | None
    rows: Int[np.ndarray, " T"]
    """Where each step stands in its source, for refusals."""
    lengths: Int[np.ndarray, " N"]
    terminated: Bool[np.ndarray, " N"]
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> Names:
        """Those of the actions and observations, in the order of their numbers."""
        return Names(None, self.action.names, self.observation.names)

    @property
    def horizon(self) -> int:
        """The length of the longest episode."""
        return int(self.lengths.max())

    @functools.cached_property
    def starts(self) -> Int[np.ndarray, " N"]:
        return np.cumsum(self.lengths) - self.lengths

    @functools.cached_property
    def episode(self) -> Int[np.ndarray, " T"]:
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    @functools.cached_property
    def step(self) -> Int[np.ndarray, " T"]:
        return (np.arange(len(self.reward)) - self.starts[self.episode]).astype(np.int32)

    @functools.cached_property
    def left(self) -> Int[np.ndarray, " T"]:
        """How many rows of its episode follow each."""
        return self.lengths[self.episode].astype(np.int32) - 1 - self.step

    @property
    def ends(self) -> Bool[np.ndarray, " T"]:
        return (self.left == 0) & self.terminated[self.episode]

    def recorded(self) -> Float[np.ndarray, " H+1"]:
        """The chance that a record goes on to step t if its episode does (Kaplan and Meier)."""
        count = functools.partial(np.bincount, minlength=self.horizon + 1)
        stopped = count(self.lengths[~self.terminated])
        longer = len(self.lengths) - np.cumsum(count(self.lengths))
        return np.cumprod(1 - stopped / np.maximum(stopped + longer, 1))

    def shifted(self, codes: Int[np.ndarray, " T"], by: int) -> Int[np.ndarray, " T"]:
        """One more than the code `by` steps later, and 0 outside the episode."""
        return np.where((self.step + by >= 0) & (by <= self.left), np.roll(codes, -by) + 1, 0)

    def part(self, episodes: Bool[np.ndarray, " N"]) -> "Log":
        kept = episodes[self.episode]
        seen, taken = (
            own._replace(codes=own.codes[kept]) for own in (self.observation, self.action)
        )
        chances = None if self.probability is None else self.probability[kept]
        steps = seen, taken, self.reward[kept], chances, self.rows[kept]
        return Log(*steps, self.lengths[episodes], self.terminated[episodes], self.notes)


def check_log(log: object) -> Log:
    if not isinstance(log, Log):
        raise InputError(f"log must come from jaxpoac.load_log, not be a {type(log).__name__}.")
    return log


def joined_codes(*columns: Int[np.ndarray, " T"]) -> Int[np.ndarray, " T"]:
    """A number from 0 for each combination that occurs."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = codes * (int(column.max()) + 1) + column
        if codes.max() < 4 * len(codes):
            codes = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        else:
            codes = np.unique(codes, return_inverse=True)[1]
    return codes

"""What the grid search asks of a loss."""

import abc
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from jaxpoac.learn.provable.losses.feasible import Mask
from jaxpoac.learn.search import Round
from jaxpoac.policies.base import Policy


class Elimination(NamedTuple):
    mask: Mask
    promises: Float[Array, " G"]
    """Each critic's value at the first step."""
    finite: Bool[Array, ""]
    """Whether float32 held the losses."""


class Loss(abc.ABC):
    """A pytree that holds Π and G, gathers statistics, and tests every pair against them."""

    # Subclasses declare these as fields, properties or constants.
    name: Any
    probe: Any
    horizon: Any
    radius: Any
    policies: Any
    """Its leaves have a row for each policy."""
    critics: Any

    bounded_returns = True

    def default_rounds(self) -> int:
        return 2 * self.horizon + 8

    @abc.abstractmethod
    def member(self, index: Int[Array, "*batch"]) -> Policy: ...

    @abc.abstractmethod
    def init(self) -> Any: ...

    @abc.abstractmethod
    def observe(self, statistics: Any, evidence: Round) -> tuple[Any, Any]:
        """The statistics with this round's added, and whatever else `eliminate` needs of it."""

    @abc.abstractmethod
    def eliminate(self, mask: Mask, statistics: Any, samples: Any, rounds: int) -> Elimination: ...

    def carry_over(self, statistics: Any, same_policy: Bool[Array, ""]) -> Any:
        """What still counts in the next round."""
        return statistics

    def flops(self) -> int | None:
        """Of one test of every pair, where a formula gives them."""
        return None

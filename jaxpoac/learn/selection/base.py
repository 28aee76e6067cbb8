"""What the loop asks of a way to choose the returned policy."""

from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float, Int

from jaxpoac.core.env import Env
from jaxpoac.learn.collection.base import Assignment, Played
from jaxpoac.learn.intervals import Estimate
from jaxpoac.learn.search import Measurement
from jaxpoac.learn.states import LearnerState


class Choice(NamedTuple):
    policy: Any
    estimate: Estimate
    winner: Int[Array, ""]
    candidates: tuple[str, ...]


class Selection(Protocol):
    """A pytree. It says who plays each round, and spends the last rounds on the candidates."""

    @property
    def budget(self) -> Any:
        """Its `batch`, `learning_rounds` and `rounds`."""

    @property
    def history_shows_choice(self) -> bool:
        """Whether a learning round's measured return is that of what would be returned."""

    def init(self, search: Any, search_state: Any) -> Any: ...

    def assign(self, search: Any, state: LearnerState) -> Assignment: ...

    def observe(self, search: Any, state: LearnerState, played: Played) -> tuple[Any, Measurement]:
        """Its state after any round, and the returns that the history shows."""

    def after_learning(self, search: Any, state: LearnerState, played_by: Any) -> Any:
        """Its state once the search has been updated."""

    def after_measuring(self, state: LearnerState, returns: Measurement) -> Any: ...

    def choice(self, env: Env, search: Any, state: LearnerState, delta: Float[Array, ""]) -> Choice:
        """What would be returned now."""

"""What the loop asks of a search."""

from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import select
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.probes.base import Probe
from jaxpoac.policies.base import Policy


class Measurement(NamedTuple):
    """The returns of the episodes that followed a round's policy throughout."""

    mean: Float[Array, ""]
    standard_error: Float[Array, ""]
    bounds: Float[Array, " 2"]
    """The least and the greatest return of the run so far."""


class Best(NamedTuple):
    """The policy with the highest measured return so far, in whatever form a search keeps it."""

    policy: Any
    measured_return: Float[Array, ""]

    def challenged_by(self, policy: Any, measured_return: Float[Array, ""]) -> "Best":
        return select(measured_return > self.measured_return, Best(policy, measured_return), self)


class Round(NamedTuple):
    """One learning round's evidence. `total` counts the learning rounds of the run."""

    index: Int[Array, ""]  # type: ignore[assignment]
    total: int
    episodes: Trajectory
    returns: Measurement


class Finding(NamedTuple):
    """What a search reports after a round. Figures that do not apply are NaN."""

    optimistic_value: Float[Array, ""]
    survivors: Float[Array, ""]
    status: Int[Array, ""]


class Search(Protocol):
    """A pytree that keeps statistics and proposes policies, in a state of fixed shape."""

    @property
    def probe(self) -> Probe: ...

    @property
    def finalist_count(self) -> int:
        """A power of two."""

    def default_rounds(self) -> int:
        """How many learning rounds an ample budget is divided into."""

    def init(self, key: PRNGKeyArray) -> Any: ...

    def policy(self, state: Any) -> Policy:
        """The policy to play next."""

    def update(self, state: Any, key: PRNGKeyArray, evidence: Round) -> tuple[Any, Finding]: ...

    def finalists(self, state: Any) -> Policy:
        """Policies worth measuring at the end, stacked with the most promising first."""

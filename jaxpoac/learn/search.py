"""What the loop asks of a search."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import select
from jaxpoac.core.status import Status
from jaxpoac.core.trajectories import Trajectory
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

    @classmethod
    def of(cls, value: Float[Array, ""] | float, finite: Bool[Array, ""] | bool) -> "Finding":
        status = jnp.where(finite, Status.OK, Status.NONFINITE_ESTIMATE).astype(jnp.int32)
        return cls(jnp.float32(value), jnp.float32(jnp.nan), status)


class Search(abc.ABC):
    """A pytree that keeps statistics and proposes policies, in a state of fixed shape."""

    # Subclasses declare these as fields, properties or constants.
    name: Any
    probe: Any
    finalist_names: ClassVar[tuple[str, ...]]
    """As many as a power of two, with the most promising first."""

    version: ClassVar[int] = 2
    """Raise it in a subclass whenever the same settings and seed would learn something else."""

    @property
    def finalist_count(self) -> int:
        return len(self.finalist_names)

    @abc.abstractmethod
    def default_rounds(self) -> int:
        """How many learning rounds an ample budget is divided into."""

    def small_batch(self) -> int | None:
        """Past about this batch, a larger budget should buy more rounds. None if it should not."""
        return None

    def plans_after(self, index: Int[Array, ""], total: int) -> Bool[Array, ""] | bool:
        """Whether this learning round can change the policy and the finalists."""
        return True

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def policy(self, state: Any) -> Policy:
        """The policy to play next."""

    @abc.abstractmethod
    def update(self, state: Any, key: PRNGKeyArray, evidence: Round) -> tuple[Any, Finding]: ...

    @abc.abstractmethod
    def finalists(self, state: Any) -> Policy:
        """Policies worth measuring at the end, stacked."""

    def stages(self, before: Any, after: Any, evidence: Round) -> dict[str, Any]:
        """For the profiler: what an update knows by each of its stages, in their order."""
        return {}

    def flops(self) -> int | None:
        """Of a round, where loops of unknown length hide them from the profiler."""
        return None

"""What the loop asks of a search."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import select, select_whole
from jaxpoac.core.status import Status
from jaxpoac.policies.base import Policy


class Measurement(NamedTuple):
    """The returns of the episodes that followed a round's policy throughout."""

    mean: Float[Array, ""]
    standard_error: Float[Array, ""]
    bounds: Float[Array, " 2"]
    """The least and the greatest return of the run so far."""
    length: Float[Array, ""] | None = None
    """For parallel environments, the episodes' mean length."""
    finished: Bool[Array, "L N"] | None = None
    """For parallel environments, the last steps of those episodes that were not dropped."""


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
    episodes: Any
    """A `Trajectory` of whole episodes, or a `Rollout` of parallel environments."""
    returns: Measurement


class Finding(NamedTuple):
    """What a search reports after a round. Figures that do not apply are NaN."""

    optimistic_value: Float[Array, ""]
    survivors: Float[Array, ""]
    status: Int[Array, ""]
    diagnostics: dict[str, Float[Array, ""]] | None = None

    @classmethod
    def of(cls, value: Float[Array, ""] | float, finite: Bool[Array, ""] | bool) -> "Finding":
        status = jnp.where(finite, Status.OK, Status.NONFINITE_ESTIMATE).astype(jnp.int32)
        return cls(jnp.float32(value), jnp.float32(jnp.nan), status)


class Algorithm(abc.ABC):
    """A pytree that learns from each round and proposes policies, in a state of fixed shape."""

    # Subclasses declare these as fields, properties or constants.
    name: Any
    candidate_names: Any
    """As many as a power of two."""

    version: ClassVar[int] = 2
    """Raise it in a subclass whenever the same settings and seed would learn something else."""
    diagnostics: ClassVar[tuple[str, ...]] = ()
    """The further figures of `RoundInfo` that its findings hold."""

    @property
    def candidate_count(self) -> int:
        return len(self.candidate_names)

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def policy(self, state: Any) -> Policy:
        """The policy to play next."""

    @abc.abstractmethod
    def update(self, state: Any, key: PRNGKeyArray, evidence: Round) -> tuple[Any, Finding]: ...

    def kept(self, wanted: Bool[Array, ""], updated: Any, state: Any) -> Any:
        """`updated` if it is wanted, and else `state`. A run that refuses one learns no more."""
        return select_whole(wanted, updated, state)

    def starting_from(self, policy: Any) -> "Algorithm":
        """The same algorithm, whose first state holds `policy`."""
        raise InputError("Only `actor_critic` and `ppo` can start from a policy.")

    def stages(self, before: Any, after: Any, evidence: Round) -> dict[str, Any]:
        """For the profiler: what an update knows by each of its stages, in their order."""
        return {}

    def flops(self) -> int | None:
        """Of a round, where loops of unknown length hide them from the profiler."""
        return None


class Search(Algorithm):
    """An algorithm on whole episodes, with a `probe`. Its most promising candidate comes first."""

    probe: Any

    @abc.abstractmethod
    def default_rounds(self) -> int:
        """How many learning rounds an ample budget is divided into."""

    def small_batch(self) -> int | None:
        """Past about this batch, a larger budget should buy more rounds. None if it should not."""
        return None

    def plans_after(self, index: Int[Array, ""], total: int) -> Bool[Array, ""] | bool:
        """Whether this learning round can change the policy and the candidates."""
        return True

    @abc.abstractmethod
    def candidates(self, state: Any) -> Policy:
        """Policies worth measuring at the end, stacked."""

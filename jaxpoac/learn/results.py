"""What a run records and returns."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.errors import InputError

_EXTRAS = ("_winner", "interval_is_proven")


class RoundInfo(NamedTuple):
    """One round's record, or all of them on a leading axis. Absent figures are NaN."""

    env_steps: Int[Array, "*rounds"]
    """Steps used so far, this round included."""
    optimistic_value: Float[Array, "*rounds"]
    measured_return: Float[Array, "*rounds"]
    """The mean return of the policy that this round played."""
    standard_error: Float[Array, "*rounds"]
    survivors: Float[Array, "*rounds"]
    """Feasible pairs, for searches over finite classes."""


class _Figures(NamedTuple):
    policy: Any
    """The returned policy, with its `memory` and `act`."""
    status: Int[Array, ""]
    """A `Status` code."""
    estimate: Float[Array, ""]
    """The policy's value, from episodes that played no part in choosing it."""
    interval: Float[Array, " 2"]
    """A confidence interval for that value, at level 1 - delta."""
    env_steps: Int[Array, ""]
    """The environment steps used."""
    history: RoundInfo
    """Every round's record."""


@jax.tree_util.register_pytree_with_keys_class
class Result(_Figures):
    """It unpacks as its six figures. What else it says of the run is read by name."""

    algorithm: str
    """The search that ran."""
    interval_is_proven: Bool[Array, ""]
    """Whether bounds on the rewards stand behind the interval. If not, it is approximate."""
    _winner: Int[Array, ""]
    _finalists: tuple[str, ...]

    @property
    def finalist(self) -> Any:
        """The name of the finalist that won the race, or an array of them for a batch."""
        names = np.array(self._finalists)[np.asarray(self._winner)]
        return names if names.ndim else str(names)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Any]:
        children = self._asdict() | {name: getattr(self, name) for name in _EXTRAS}
        keyed = [(jax.tree_util.GetAttrKey(name), child) for name, child in children.items()]
        return keyed, (self.algorithm, self._finalists)

    @classmethod
    def tree_unflatten(cls, names: tuple[str, tuple[str, ...]], children: Any) -> "Result":
        *figures, winner, proven = children
        result = cls(*figures)
        (result.algorithm, result._finalists), result._winner = names, winner
        result.interval_is_proven = proven
        return result

    def _replace(self, **changes: Any) -> "Result":  # type: ignore[misc]
        figures = super()._replace(**changes)
        extras = (getattr(self, name) for name in _EXTRAS)
        return self.tree_unflatten((self.algorithm, self._finalists), (*figures, *extras))

    def pick(self, *index: int | Int[Array, ""]) -> "Result":
        """One run out of a batch that `vmap` made, with an index for each batch axis.

        Args:
            index: One for each batch axis.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> results = jax.vmap(learner.run)(jax.random.split(jax.random.key(0), 3))
            >>> results.pick(results.estimate.argmax()).estimate.shape
            ()
        """
        shape = self.status.shape
        fits = len(index) <= len(shape) and all(
            isinstance(place, jax.core.Tracer) or -size <= place < size
            for place, size in zip(index, shape, strict=False)
        )
        if not fits:
            places = ", ".join(map(str, index))
            raise InputError(f"There is no run {places} in results of batch shape {shape}.")
        return jax.tree.map(lambda leaf: leaf[index], self)


def empty_history(rounds: int) -> RoundInfo:
    absent = jnp.full(rounds, jnp.nan, jnp.float32)
    return RoundInfo(jnp.zeros(rounds, jnp.int32), absent, absent, absent, absent)

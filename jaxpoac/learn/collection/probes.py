"""Probes: where an episode leaves its policy, and what it does from there."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxpoac.core.sampling import uniforms


class Strata(NamedTuple):
    """A round plays the same number of episodes in each stratum.

    Stratum k probes step `switch[k]` and uses its first `length[k]` steps. The last stratum has
    `switch == horizon`: it follows the policy throughout, and measures its return.
    """

    switch: Int[np.ndarray, " K"]
    length: Int[np.ndarray, " K"]


class Probe(Protocol):
    def strata(self, horizon: int) -> Strata: ...

    def act(self, key: PRNGKeyArray, ahead: Int[Array, " N"], window: Any, planned: Array) -> Array:
        """The actions taken, given the policy's and how many steps `ahead` each switch lies."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class NoProbe:
    """Whole episodes, for searches whose policies explore by themselves."""

    def strata(self, horizon: int) -> Strata:
        return Strata(np.array([horizon]), np.array([horizon]))

    def act(self, key: PRNGKeyArray, ahead: Int[Array, " N"], window: Any, planned: Array) -> Array:
        return planned


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class UniformProbe:
    """Roll in, take one uniform action, and stop. The importance weight is A·π(a|w)."""

    actions: int

    def strata(self, horizon: int) -> Strata:
        switch = np.arange(horizon + 1)
        return Strata(switch, np.minimum(switch + 1, horizon))

    def act(
        self, key: PRNGKeyArray, ahead: Int[Array, " N"], window: Any, planned: Array
    ) -> Int[Array, " N"]:
        # Far cheaper than `randint`. The largest uniform rounds to below `actions`.
        uniform = (uniforms(key, planned.shape) * self.actions).astype(jnp.int32)
        return jnp.where(ahead <= 0, uniform, planned)

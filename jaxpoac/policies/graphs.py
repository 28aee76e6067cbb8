"""Policy graphs: each node has an action, and a successor for each observation."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.policies.base import DeterministicPolicy


@pytree_dataclass
class GraphPolicy(DeterministicPolicy):
    """It is its own memory, whose carry is the node."""

    node_actions: Int[ArrayLike, " N"]
    successors: Int[ArrayLike, "N O"]
    first_nodes: Int[ArrayLike, " O"]
    actions: int = static()
    horizon: int | None = static()
    """The one that it was planned for, if any. Past it, the last action repeats."""

    @property
    def observations(self) -> int:
        return jnp.shape(self.successors)[-1]

    @property
    def memory(self) -> "GraphPolicy":
        return self

    def first(self, observation: Int[ArrayLike, "*batch"]) -> Int[Array, "*batch"]:
        return jnp.asarray(self.first_nodes, jnp.int32)[jnp.asarray(observation)]

    def advance(
        self, carry: Int[Array, "*batch"], action: ArrayLike, observation: Int[ArrayLike, "*batch"]
    ) -> Int[Array, "*batch"]:
        return jnp.asarray(self.successors, jnp.int32)[carry, jnp.asarray(observation)]

    @jax.jit
    def act(
        self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: Int[Array, "*batch"]
    ) -> Int[Array, "*batch"]:
        """The node says all, so `key` and `step` are not read."""
        return jnp.int32(self.node_actions)[carry]

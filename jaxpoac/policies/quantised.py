"""A policy over symbols, for real observations. Each is read as the nearest of some centres."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Discrete, Space


@pytree_dataclass
class QuantisedPolicy:
    """It is its own memory, with the carry of `inner`."""

    inner: Any
    projection: Float[ArrayLike, "D P"]
    centres: Float[ArrayLike, "O P"]
    observation_space: Space = static()
    """Its members have D numbers in all."""

    @property
    def memory(self) -> "QuantisedPolicy":
        return self

    @property
    def action_space(self) -> Space:
        return Discrete(self.inner.memory.actions)

    def symbol(self, observation: Any) -> Int[Array, "*batch"]:
        batch = self.observation_space.batch_shape(observation)
        leaves = jax.tree.leaves(self.observation_space.cast(observation))
        flat = jnp.concatenate([jnp.float32(leaf).reshape(*batch, -1) for leaf in leaves], axis=-1)
        point = matmul(flat, self.projection)[..., None, :]
        centres = jnp.expand_dims(self.centres, range(point.ndim - 2))
        return jnp.int32(((point - centres) ** 2).sum(axis=-1).argmin(axis=-1))

    def first(self, observation: Any) -> Any:
        return self.inner.memory.first(self.symbol(observation))

    def advance(self, carry: Any, action: ArrayLike, observation: Any) -> Any:
        return self.inner.memory.advance(carry, action, self.symbol(observation))

    def act(self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: Any) -> Int[Array, "*batch"]:
        return self.inner.act(key, step, carry)

    def log_prob(self, step: Int[ArrayLike, ""], carry: Any, action: ArrayLike) -> Array:
        return self.inner.log_prob(step, carry, action)

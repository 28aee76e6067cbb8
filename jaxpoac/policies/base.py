"""What every policy offers, and mixtures of policies."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.memory.base import Carry, Memory


class Policy(Protocol):
    """A pytree that acts on its memory's carry, for one episode or for a batch."""

    @property
    def memory(self) -> Memory: ...

    def act(self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: Carry, /) -> Array: ...


class WindowPolicy:
    """The base of policies whose memory is their field `windows`."""

    @property
    def memory(self: Any) -> Memory:
        return self.windows


@pytree_dataclass
class Mixture:
    """Policies stacked on a leading axis. Each episode follows one, drawn uniformly."""

    components: Any

    @property
    def memory(self) -> Memory:
        """The components all have the same one."""
        return jax.tree.map(lambda leaf: leaf[0], self.components.memory)

    def draw(self, key: PRNGKeyArray) -> Policy:
        count = len(jax.tree.leaves(self.components)[0])
        index = jax.random.randint(key, (), 0, count, jnp.int32)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], self.components)

"""What every policy offers, and mixtures of policies."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.core.spaces import Space, as_space
from jaxpoac.memory.base import Carry, Memory


class Policy(Protocol):
    """A pytree that acts on its memory's carry, for one episode or for a batch."""

    @property
    def memory(self) -> Memory: ...

    def act(self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: Carry, /) -> Array: ...


class DeterministicPolicy:
    """The base of policies whose `act` reads no key."""

    def log_prob(self: Any, step: Int[ArrayLike, ""], carry: Carry, action: ArrayLike) -> Array:
        return log_certainty(self.act(None, step, carry) == action)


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

    def log_prob(self, step: Int[ArrayLike, ""], carry: Carry, action: Any) -> Array:
        """Under a component drawn afresh. An episode's earlier actions would tell more of it."""
        logs = jax.vmap(lambda own: own.log_prob(step, carry, action))(self.components)
        return jax.nn.logsumexp(logs, axis=0, b=1 / len(logs))

    def draw(self, key: PRNGKeyArray) -> Policy:
        count = len(jax.tree.leaves(self.components)[0])
        index = jax.random.randint(key, (), 0, count, jnp.int32)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], self.components)


def is_same(action: Array, own: Array) -> Bool[Array, "..."]:
    """Entry by entry. Real ones may have been rounded in another program."""
    return jnp.isclose(action, own, 1e-4, 1e-6) if own.dtype.kind == "f" else action == own


def log_certainty(taken: Bool[ArrayLike, "*batch"]) -> Float[Array, "*batch"]:
    return jnp.where(taken, jnp.float32(0), -jnp.inf)


def log_chosen(probs: Float[Array, "*batch A"], action: ArrayLike) -> Float[Array, "*batch"]:
    """An action out of range has no chance."""
    taken = jax.nn.one_hot(action, probs.shape[-1], dtype=bool)
    return jnp.log(jnp.where(taken, jnp.float32(probs), 0).sum(axis=-1))


def spaces_of(policy: Any) -> tuple[Space, Space] | None:
    """Those of its observations and actions. None if a user's memory does not say."""
    memory = policy.memory
    if hasattr(memory, "observation_space"):
        return memory.observation_space, memory.action_space
    # Naming a network's class would load Flax.
    if hasattr(memory, "distribution"):
        return memory.observations, memory.distribution.space
    if hasattr(memory, "observations") and hasattr(memory, "actions"):
        return as_space(memory.observations), as_space(memory.actions)
    return None

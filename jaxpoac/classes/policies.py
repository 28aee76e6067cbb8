"""Finite-memory policies."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.classes.windows import Windows
from jaxpoac.envs.sampling import draw, thresholds, uniforms
from jaxpoac.errors import InputError
from jaxpoac.pytrees import pytree_dataclass, static


class Policy(Protocol):
    """A pytree that acts on windows, one at a time or in a batch."""

    @property
    def windows(self) -> Any:
        """Has `first(observation)` and `advance(window, action, observation)`."""

    def act(self, key: PRNGKeyArray, step: Int[ArrayLike, ""], window: Any) -> Array: ...


@pytree_dataclass
class TablePolicy:
    """Action probabilities for each step and window. Steps past the last repeat it."""

    probs: Float[Array, "H W A"]
    windows: Windows = static()

    @jax.jit
    def act(
        self, key: PRNGKeyArray, step: Int[ArrayLike, ""], window: Int[ArrayLike, "*batch"]
    ) -> Int[Array, "*batch"]:
        if self.probs.ndim != 3:
            raise InputError(
                f"probs has shape {self.probs.shape}, not [H,W,A]. From a batch of results, "
                "take one policy with results.pick(index).policy."
            )
        rows = jnp.asarray(window, jnp.int32)
        table = jnp.asarray(self.probs).at[step].get(mode="clip")
        return draw(thresholds(table), rows, uniforms(key, rows.shape))


@pytree_dataclass
class Mixture:
    """Policies stacked on a leading axis. Each episode follows one, drawn uniformly."""

    components: Any

    def draw(self, key: PRNGKeyArray) -> Policy:
        count = len(jax.tree.leaves(self.components)[0])
        index = jax.random.randint(key, (), 0, count, jnp.int32)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], self.components)


def uniform_policy(windows: Windows, horizon: int) -> TablePolicy:
    shape = (horizon, windows.count, windows.actions)
    return TablePolicy(jnp.full(shape, 1 / windows.actions, jnp.float32), windows)

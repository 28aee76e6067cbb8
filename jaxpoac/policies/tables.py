"""Policies that are tables over numbered windows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.sampling import draw, thresholds, uniforms
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.base import WindowPolicy


@pytree_dataclass
class TablePolicy(WindowPolicy):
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


def uniform_policy(windows: Windows, horizon: int) -> TablePolicy:
    shape = (horizon, windows.count, windows.actions)
    return TablePolicy(jnp.full(shape, 1 / windows.actions, jnp.float32), windows)

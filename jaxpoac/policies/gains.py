"""Policies that are linear in a window of real observations and actions."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.base import WindowPolicy, is_same, log_certainty


@pytree_dataclass
class LinearPolicy(WindowPolicy):
    """`a = gains[h] @ window`, plus Gaussian noise. Steps past the last repeat it."""

    gains: Float[Array, "H A D"]
    noise: Float[Array, " A"]
    """The noise's standard deviation in each dimension: zero, except while exploring."""
    windows: VectorWindows = static()

    def act(
        self, key: PRNGKeyArray, step: Int[ArrayLike, ""], window: Float[Array, "*batch D"]
    ) -> Float[Array, "*batch A"]:
        mean, noise = self._law(step, window)
        return mean + noise * jax.random.normal(key, mean.shape, jnp.float32)

    def log_prob(
        self, step: Int[ArrayLike, ""], window: Float[Array, "*batch D"], action: ArrayLike
    ) -> Float[Array, "*batch"]:
        """A density. A dimension with no noise counts 0 at its mean, and else minus infinity."""
        (mean, noise), action = self._law(step, window), jnp.asarray(action, jnp.float32)
        density = jax.scipy.stats.norm.logpdf(action, mean, jnp.where(noise > 0, noise, 1))
        return jnp.where(noise > 0, density, log_certainty(is_same(action, mean))).sum(axis=-1)

    def _law(self, step: Int[ArrayLike, ""], window: Array) -> tuple[Array, Array]:
        gain = jnp.asarray(self.gains, jnp.float32).at[step].get(mode="clip")
        mean = jnp.einsum("ad,...d->...a", gain, window, precision="highest")
        return mean, jnp.broadcast_to(jnp.asarray(self.noise, jnp.float32), mean.shape)


def windows_of_gains(size: int, observations: int, actions: int) -> VectorWindows:
    """The windows that gains with `size` columns apply to."""
    memory, rest = divmod(size - observations, observations + actions)
    if memory < 0 or rest:
        raise InputError(
            f"Gains with {size} columns fit no memory length with {observations} observation and "
            f"{actions} action dimensions; they need M*{observations + actions} + {observations}."
        )
    return VectorWindows((observations,), (actions,), memory)

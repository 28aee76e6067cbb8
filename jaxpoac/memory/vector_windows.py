"""The last M observation-action pairs and the current observation, as one real vector."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.errors import InputError
from jaxpoac.core.spaces import Discrete, Sizes, as_space
from jaxpoac.memory.windows import Windows, make_windows


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class VectorWindows:
    """A window is `[o, a, ..., o, a, o]`, oldest first, with zeros before the episode's start.

    Discrete values appear one-hot, and arrays flattened.
    """

    observations: Sizes
    actions: Sizes
    memory: int

    @property
    def observation_width(self) -> int:
        return as_space(self.observations).width

    @property
    def action_width(self) -> int:
        return as_space(self.actions).width

    @property
    def past_size(self) -> int:
        return self.memory * (self.observation_width + self.action_width)

    @property
    def size(self) -> int:
        return self.past_size + self.observation_width

    def first(self, observation: ArrayLike) -> Float[Array, "*batch D"]:
        current = as_space(self.observations).encode(observation)
        past = jnp.zeros((*current.shape[:-1], self.past_size), jnp.float32)
        return jnp.concatenate([past, current], axis=-1)

    def advance(
        self, window: Float[Array, "*batch D"], action: ArrayLike, observation: ArrayLike
    ) -> Float[Array, "*batch D"]:
        taken = as_space(self.actions).encode(action)
        seen = as_space(self.observations).encode(observation)
        return jnp.concatenate([window, taken, seen], axis=-1)[..., -self.size :]


def every_window(vectors: VectorWindows, horizon: int) -> tuple[Windows, Float[Array, "H W D"]]:
    """The numbered windows of the same discrete spaces, and each one's vector at each step."""
    observations, actions, memory = vectors.observations, vectors.actions, vectors.memory
    if not isinstance(observations, int) or not isinstance(actions, int):
        raise InputError("A table needs discrete observations and actions.")
    windows = make_windows(observations, actions, memory, horizon)
    size = 4 * horizon * windows.count * vectors.size
    check_fits_device(f"The windows of `memory={memory}`", size, "Lower `memory`.")
    counts = [observations, actions] * memory + [observations]
    digits = jnp.unravel_index(jnp.arange(windows.count, dtype=jnp.int32), counts)
    whole = jnp.concatenate(list(map(Discrete.encode, map(Discrete, counts), digits)), axis=-1)
    # Numbered windows fill the time before the start with zeros as values, vectors as blanks.
    blanks = (memory - jnp.arange(horizon)) * (observations + actions)
    shown = jnp.arange(vectors.size)[None] >= blanks[:, None]
    return windows, jnp.where(shown[:, None], whole[None], 0)

"""The last M observation-action pairs and the current observation, as one real vector."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.classes.windows import Windows, make_windows
from jaxpoac.envs.base import Space
from jaxpoac.errors import InputError, check_fits


@dataclasses.dataclass(frozen=True)
class VectorWindows:
    """A window is `[o, a, ..., o, a, o]`, oldest first, with zeros before the episode's start.

    Discrete values appear one-hot, and arrays flattened.
    """

    observations: Space
    actions: Space
    memory: int

    @property
    def past_size(self) -> int:
        return self.memory * (width(self.observations) + width(self.actions))

    @property
    def size(self) -> int:
        return self.past_size + width(self.observations)

    def first(self, observation: ArrayLike) -> Float[Array, "*batch D"]:
        current = _encode(observation, self.observations)
        past = jnp.zeros((*current.shape[:-1], self.past_size), jnp.float32)
        return jnp.concatenate([past, current], axis=-1)

    def advance(
        self, window: Float[Array, "*batch D"], action: ArrayLike, observation: ArrayLike
    ) -> Float[Array, "*batch D"]:
        parts = [window, _encode(action, self.actions), _encode(observation, self.observations)]
        return jnp.concatenate(parts, axis=-1)[..., -self.size :]


def width(space: Space) -> int:
    return space if isinstance(space, int) else math.prod(space)


def _encode(values: ArrayLike, space: Space) -> Float[Array, "*batch K"]:
    if isinstance(space, int):
        return jax.nn.one_hot(values, space, dtype=jnp.float32)
    array = jnp.asarray(values, jnp.float32)
    return array.reshape(*array.shape[: array.ndim - len(space)], width(space))


def every_window(vectors: VectorWindows, horizon: int) -> tuple[Windows, Float[Array, "H W D"]]:
    """The numbered windows of the same discrete spaces, and each one's vector at each step."""
    observations, actions, memory = vectors.observations, vectors.actions, vectors.memory
    if not isinstance(observations, int) or not isinstance(actions, int):
        raise InputError("A table needs discrete observations and actions.")
    windows = make_windows(observations, actions, memory, horizon)
    size = 4 * horizon * windows.count * vectors.size
    check_fits(f"The windows of --memory {memory}", size, "Lower --memory.")
    counts = [observations, actions] * memory + [observations]
    digits = jnp.unravel_index(jnp.arange(windows.count, dtype=jnp.int32), counts)
    whole = jnp.concatenate(list(map(_encode, digits, counts)), axis=-1)
    # Numbered windows fill the time before the start with zeros as values, vectors as blanks.
    blanks = (memory - jnp.arange(horizon)) * (observations + actions)
    shown = jnp.arange(vectors.size)[None] >= blanks[:, None]
    return windows, jnp.where(shown[:, None], whole[None], 0)

"""The last M observation-action pairs and the current observation, as one real vector."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.envs.base import Space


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

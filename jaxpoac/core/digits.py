"""A short encoding for a count of actions that is too large to remember one-hot."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.core.products import Product
from jaxpoac.core.spaces import Discrete, Space

_MOST_ONE_HOT = 4096
"""Saved policies depend on this number, and on a `MultiDiscrete` staying one-hot."""
_BITS = 4


@dataclasses.dataclass(frozen=True)
class Digits(Discrete):
    """They are encoded as one one-hot vector per hexadecimal digit, the lowest first."""

    @property
    def width(self) -> int:
        return len(self._shifts) * 2**_BITS

    def encode(self, values: ArrayLike) -> Float[Array, "*batch width"]:
        column = self.cast(values)[..., None]
        digits = (column >> np.array(self._shifts, np.int32, ndmin=column.ndim)) % 2**_BITS
        rows = jax.nn.one_hot(digits, 2**_BITS, dtype=jnp.float32)
        return rows.reshape(*column.shape[:-1], self.width)

    @property
    def _shifts(self) -> range:
        return range(0, (self.n - 1).bit_length(), _BITS)


def shortened(space: Space) -> Space:
    """The same members, with each large `Discrete` part encoded by its digits."""
    if isinstance(space, Product):
        return dataclasses.replace(space, parts=tuple(map(shortened, space.parts)))
    return Digits(space.n) if isinstance(space, Discrete) and space.n > _MOST_ONE_HOT else space

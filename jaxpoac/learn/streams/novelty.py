"""The bonus: how far what a stream has reached lies from everything reached before."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpoac.core.arithmetic import matmul
from jaxpoac.learn.neural.value import inverse_root

_FEATURES = 64


class Novelty(NamedTuple):
    """An ellipse over random features of the memory, and a count for each observed coordinate."""

    gram: Float[Array, "F F"]
    visits: Float[Array, " O"]

    @classmethod
    def blank(cls, observed: int) -> "Novelty":
        return cls(jnp.zeros((_FEATURES + 1,) * 2, jnp.float32), jnp.zeros(observed, jnp.float32))

    def after(
        self, vectors: Float[Array, "N D"], scaled: Float[Array, "N D"]
    ) -> tuple["Novelty", Float[Array, " N"]]:
        """With these rows added, and the root of each one's leverage."""
        planes = np.random.RandomState(0).normal(size=(scaled.shape[1], _FEATURES))
        features = jax.nn.relu(matmul(scaled, np.float32(planes / planes.size**0.5)))
        features = jnp.pad(features, ((0, 0), (0, 1)), constant_values=1)
        squares = vectors[:, : len(self.visits)] ** 2
        gram, visits = self.gram + matmul(features.T, features), self.visits + squares.sum(axis=0)
        leverage = (matmul(features, inverse_root(gram[None], 1.0)[0]) ** 2).sum(axis=1)
        leverage += matmul(squares, jnp.where(visits > 0, 1 / visits, 0))
        return Novelty(gram, visits), jnp.sqrt(leverage)

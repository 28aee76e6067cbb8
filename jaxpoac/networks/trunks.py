"""The default trunk: two layers, which all heads share."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpoac.core.arithmetic import matmul

_EMBEDDING_GAIN = 4.0
"""A step's row is trained by few samples, so it must move faster than a kernel."""


class DefaultTrunk(nn.Module):
    width: int
    embedded_steps: int = 0
    """So many steps each add a learned row to both layers, and later ones share them in turn.

    What is learned at one step then disturbs the others less.
    """

    @nn.compact
    def __call__(
        self, pieces: list[Float[Array, " I"]], time: Int[Array, ""] | None
    ) -> Float[Array, " width"]:
        first, second = self._embedding(time)
        features = _JoinedDense(self.width, name="Dense_0")(pieces)
        features = nn.relu(nn.LayerNorm(1e-5)(features + first))
        features = nn.Dense(self.width, use_bias=False, name="Dense_1")(features)
        return nn.relu(nn.LayerNorm(1e-5)(features + second))

    def _embedding(self, time: Int[Array, ""] | None) -> list[Float[Array, " #width"]]:
        if time is None or not (count := self.embedded_steps):
            return [jnp.zeros(1, jnp.float32)] * 2
        rows = self.param("by_step", nn.initializers.zeros, (count, 2, self.width), jnp.float32)
        return jnp.split(_EMBEDDING_GAIN * _row(rows.reshape(count, -1), time % count), 2)


@jax.custom_jvp
def _row(rows: Float[Array, "R D"], index: Int[Array, ""]) -> Float[Array, " D"]:
    return rows[index]


@_row.defjvp
def _row_by_product(given: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    """A gather's own gradient is a loop on a CPU, and adds in no fixed order on a GPU."""
    rows, index = given
    return rows[index], matmul(jax.nn.one_hot(index, len(rows), dtype=jnp.float32), tangents[0])


class _JoinedDense(nn.Module):
    """A dense layer on joined pieces. Apart, a long piece of plain data is spared its gradient."""

    width: int

    @nn.compact
    def __call__(self, pieces: list[Float[Array, " I"]]) -> Float[Array, " width"]:
        stops = np.cumsum([len(piece) for piece in pieces]).tolist()
        kernel = self.param(
            "kernel", nn.initializers.lecun_normal(), (stops[-1], self.width), jnp.float32
        )
        # Drawn as the weights of a constant input. Without it, LayerNorm would hide the length of
        # the inputs, and inputs at their mean would give no feature and no gradient.
        drawn = nn.initializers.normal((stops[-1] + 1) ** -0.5)
        bias = self.param("bias", drawn, (self.width,), jnp.float32)
        products = map(jnp.matmul, pieces, jnp.split(kernel, stops[:-1]))
        return functools.reduce(jnp.add, products) + bias

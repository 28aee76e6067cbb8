"""A *frame* is a matrix that takes standardised observations to uncorrelated numbers.

It has a column for each entry or, for a wide observation, for each leading direction. Its cost is
linear in the width, and it turns as little as it can, so that stored events stay readable.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.linalg import inverse_root
from jaxpoac.core.projections import gaussian_planes

RIDGE = 0.1
"""Added to every variance, so that directions of mere noise are not blown up."""


def first_frame(observed: int, directions: int) -> Float[Array, "O K"]:
    if observed <= directions:
        return jnp.eye(observed, dtype=jnp.float32)
    return jnp.asarray(gaussian_planes(observed, directions, observed, seed=1))


def refitted(
    frame: Float[Array, "O K"], rows: Float[Array, "N O"], share: Float[Array, ""]
) -> Float[Array, "O K"]:
    """`rows` are centred, and are this `share` of all the data."""

    def times_covariance(frame: Float[Array, "O K"]) -> Float[Array, "O K"]:
        return matmul(rows.T, matmul(rows, frame)) / len(rows) + RIDGE * frame

    if len(frame) > frame.shape[1]:
        # Oja's rule: the span moves towards what the covariance adds to it.
        gram, pushed = matmul(frame.T, frame), times_covariance(frame)
        basis = matmul(frame, inverse_root(gram[None], 0.0)[0])
        frame += share * matmul(pushed - matmul(basis, matmul(basis.T, pushed)), gram)
    earlier = (1 - share) * jnp.eye(frame.shape[1], dtype=jnp.float32)
    covariance = earlier + share * matmul(frame.T, times_covariance(frame))
    return matmul(frame, inverse_root(covariance[None], 0.0)[0])

"""Factorisations that cannot deadlock a CPU. Compiled code reaches LAPACK only as `unbatched`.

Given a batch, jaxlib's LAPACK kernels queue its parts on XLA's thread pool, and then block a thread
of that same pool until those are done. Once every thread runs such a kernel, none is left for the
parts. A kernel that is given one matrix queues nothing, so on a CPU `vmap` becomes a loop here.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jaxtyping import Array, ArrayLike, Float, Int

from jaxpoac.core.arithmetic import matmul

_WRITTEN_OUT = 6
"""Larger systems take longer to compile than the loop over them saves."""


def unbatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of pytrees of arrays, which on a CPU takes the rows of any `vmap` in turn.

    It must not close over an array that is mapped, and it has no derivative in reverse mode.
    """

    # `sequential_vmap` would take a signature's defaults for further arguments.
    traced = jax.jit(lambda *arguments: function(*arguments))
    in_turn = jax.custom_batching.sequential_vmap(traced)
    return functools.partial(jax.lax.platform_dependent, cpu=in_turn, default=traced)


eigh, _lu_factor = unbatched(jnp.linalg.eigh), unbatched(jax.scipy.linalg.lu_factor)


@jax.jit
def solve(matrix: Float[Array, "N N"], right: Float[Array, "N *K"]) -> Float[Array, "N *K"]:
    """For a matrix that is diagonally dominant or positive definite. It has derivatives."""
    if len(matrix) <= _WRITTEN_OUT:
        solvers = [functools.partial(_eliminate, own) for own in (matrix, matrix.T)]
    else:
        factors = _lu_factor(jax.lax.stop_gradient(matrix))
        ways = (functools.partial(jax.scipy.linalg.lu_solve, trans=trans) for trans in (0, 1))
        solvers = [functools.partial(unbatched(way), factors) for way in ways]
    product = functools.partial(matmul, matrix)
    return jax.lax.custom_linear_solve(
        product, right, lambda _, own: solvers[0](own), lambda _, own: solvers[1](own)
    )


def _eliminate(matrix: Float[Array, "N N"], right: Float[Array, "N *K"]) -> Float[Array, "N *K"]:
    """Gaussian elimination, written out so that a batch of tiny systems needs no loop."""
    size, pivots = len(matrix), []
    rows = jnp.concatenate([matrix, right.reshape(size, -1)], axis=1)
    for _ in range(size):
        pivots.append(rows[:1, 1:] / rows[0, 0])
        rows = rows[1:, 1:] - rows[1:, :1] * pivots[-1]
    for known, pivot in enumerate(reversed(pivots)):
        solved = pivot[:, known:] - (pivot[:, :known].T * rows).sum(axis=0, keepdims=True)
        rows = jnp.concatenate([solved, rows])
    return rows.reshape(right.shape)


@functools.partial(jax.vmap, in_axes=(0, None))
def inverse_root(normal: Float[Array, "d d"], ridge: Float[ArrayLike, ""]) -> Float[Array, "d d"]:
    """For each step, R with `R @ R.T` the inverse of `normal + ridge·I`, by Gram-Schmidt."""
    identity = jnp.eye(len(normal), dtype=jnp.float32)
    # With collinear features and many samples, rounding would outweigh a fixed ridge.
    ridge = jnp.maximum(ridge, 1e-6 * jnp.trace(normal))
    normal += ridge * identity

    def add_row(index: Int[Array, ""], rows: Float[Array, "d d"]) -> Float[Array, "d d"]:
        row = identity[index] - matmul(matmul(rows, normal[index]), rows)
        norm = jnp.maximum(matmul(row, matmul(normal, row)), ridge)
        return rows.at[index].set(row * jax.lax.rsqrt(norm))

    return jax.lax.fori_loop(0, len(normal), add_row, jnp.zeros_like(normal)).T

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
from jaxpoac.core.devices import scan_steps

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
    """For each step, a triangular R with `R @ R.T` the inverse of `normal + ridge·I`."""
    size = len(normal)
    identity, places = jnp.eye(size, dtype=jnp.float32), jnp.arange(size, dtype=jnp.int32)
    # With collinear features and many samples, rounding would outweigh a fixed ridge.
    ridge = jnp.maximum(ridge, 1e-6 * jnp.trace(normal))

    def eliminate(rows: Float[Array, "d 2*d"], index: Int[Array, ""]) -> tuple[Array, None]:
        """A step of Cholesky's method on `[normal | I]`, as one kernel with no product."""
        pivot = jnp.maximum(rows[index, index], ridge)
        shares = jnp.where(places > index, rows[index, :size] / pivot, 0)
        scaled = rows[index] * jax.lax.rsqrt(pivot)
        later = rows - shares[:, None] * rows[index][None]
        return jnp.where((places == index)[:, None], scaled[None], later), None

    rows = jnp.concatenate([normal + ridge * identity, identity], axis=1)
    return scan_steps(eliminate, rows, places, turn=8)[0][:, size:].T

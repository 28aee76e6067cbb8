"""How near the grid search comes to the machine's limit: `python -m benchmarks.grid_speed`."""

import functools

import jax
import jax.numpy as jnp

from benchmarks.kernels import ACTIONS, SAMPLES, WINDOWS, random_grid
from benchmarks.timing import best_seconds
from jaxpoac.core.arithmetic import matmul


def share_of_product(size: int = 8192) -> float:
    """A whole round at H=1 with every pair alive: episodes, errors, radii, mask and argmax."""
    learner = random_grid(size, horizon=1, rounds=1, batch=SAMPLES)
    ours = best_seconds(functools.partial(learner.step, learner.init(jax.random.key(0))))
    inner = WINDOWS * ACTIONS
    left, right = jnp.ones((size, inner)), jnp.ones((inner, size))
    plain = best_seconds(functools.partial(jax.jit(matmul), left, right))
    # The round takes two such products: one for the errors, one for their variances.
    return 2 * plain / ours


if __name__ == "__main__":
    print(f"grid step, P=G=8192: {share_of_product():.0%} of a plain product's FLOP/s")

"""Features for critics in a kernel's function space."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxpoac.core.errors import InputError, check_count, unknown_name

KERNELS = ("gaussian", "laplace")


def fourier_features(
    key: PRNGKeyArray,
    count: int = 64,
    *,
    bandwidth: Float[ArrayLike, ""] = 1.0,
    kernel: str = "gaussian",
) -> Callable[[Array], Float[Array, " count"]]:
    """Random features of a window of any size, whose inner products approximate a kernel.

    At a distance of r bandwidths the Gaussian kernel is `exp(-r²/2)`, and Laplace's `exp(-r)`.

    Args:
        key: A JAX random key.
        count: How many features.
        bandwidth: In the units of the window.
        kernel: "gaussian" or "laplace".

    Returns:
        A function to give to `provable` as `features`.

    Examples:
        >>> waves = jaxpoac.fourier_features(jax.random.key(0), 32)
        >>> waves(jnp.zeros(5)).shape
        (32,)
    """
    shape, name = (check_count("count", count),), str(kernel).strip().lower()
    if name not in KERNELS:
        raise unknown_name("kernel", kernel, KERNELS)
    if not isinstance(bandwidth, jax.core.Tracer) and not 0 < bandwidth < math.inf:  # type: ignore[operator]
        raise InputError(f"bandwidth must be a positive number, not {bandwidth}.")
    key, phase_key, tail_key = jax.random.split(key, 3)
    phases = jax.random.uniform(phase_key, shape, jnp.float32, maxval=2 * math.pi)
    periods = jnp.full(shape, bandwidth, jnp.float32)
    if name == "laplace":
        # Its spectrum is Cauchy: a normal vector over the size of a normal number.
        periods *= jnp.abs(jax.random.normal(tail_key, shape, jnp.float32))
    return jax.tree_util.Partial(_waves, key, periods, phases)


def _waves(
    key: PRNGKeyArray, periods: Array, phases: Array, window: Float[Array, " D"]
) -> Float[Array, " count"]:
    directions = jax.random.normal(key, (len(window), len(phases)), jnp.float32)
    angles = jnp.matmul(window, directions, precision="highest") / periods + phases
    return math.sqrt(2 / len(phases)) * jnp.cos(angles)

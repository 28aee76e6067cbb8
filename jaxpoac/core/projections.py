"""Fixed random projections. Stored policies and states rely on these very numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float


def gaussian_planes(
    size: int,
    count: int,
    scale: float,
    seed: int = 0,
    generator: Callable[[int], Any] = np.random.RandomState,
) -> Float[np.ndarray, "size count"]:
    """Normal entries of variance `1 / scale`. With a scale of 0, the columns have length 1."""
    planes = generator(seed).normal(size=(size, count))
    return (planes / (scale**0.5 or np.linalg.norm(planes, axis=0))).astype(np.float32)


def signed_basis(size: int, count: int) -> Float[np.ndarray, "size count"]:
    """A constant column, and then centred random ones."""
    # NumPy promises to keep a generator's raw bits, but not what its methods make of them.
    words = np.random.PCG64(0).random_raw(size * count).astype("<u8").view("<u4")[: size * count]
    basis = (2.0 * (words >> 31) - 1).reshape(size, count) / max(count - 1, 1) ** 0.5
    basis -= basis.mean(axis=0)
    basis[:, :1] = size**-0.5
    return basis.astype(np.float32)

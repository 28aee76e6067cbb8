"""Quadratic features and critics."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float


class QuadraticClasses(NamedTuple):
    """Π and G for real actions.

    A critic is `yᵀ critics[g, h] y`, where y joins a 1, the remembered pairs, and the K
    observations from step h on under the zero action.
    """

    policies: Float[ArrayLike, "P H A D"]
    critics: Float[ArrayLike, "G H Y Y"]
    action_scale: float
    """The usual length of these policies' actions."""


def with_one(vectors: Float[Array, "*batch N"]) -> Float[Array, "*batch N+1"]:
    xp = vectors.__array_namespace__()
    return xp.concatenate([xp.ones_like(vectors[..., :1]), vectors], axis=-1)


def products(vectors: Float[Array, "*batch N"]) -> Float[Array, "*batch F"]:
    """The upper triangle of `v vᵀ`: each product once. NumPy arrays stay in NumPy."""
    rows, columns = np.triu_indices(vectors.shape[-1])
    return vectors[..., rows] * vectors[..., columns]


def as_form(coefficients: Float[Array, " F"], size: int) -> Float[Array, "N N"]:
    """The symmetric matrix of `coefficients · products(v)`."""
    upper = jnp.zeros((size, size), coefficients.dtype).at[np.triu_indices(size)].set(coefficients)
    return (upper + upper.T) / 2


def as_coefficients(forms: Float[Array, "*batch N N"]) -> Float[Array, "*batch F"]:
    """The inverse of `as_form`. The matrices need not be symmetric."""
    rows, columns = np.triu_indices(forms.shape[-1])
    above, below = forms[..., rows, columns], forms[..., columns, rows]
    return above + jnp.where(np.broadcast_to(rows < columns, below.shape), below, 0)

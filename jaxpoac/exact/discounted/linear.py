"""Fixed points of discounted linear maps, and the allowance for rounding.

The solver shifts rewards so that none is positive. Every sum then has terms of one sign, so its
rounding error is a small share of its result, and one product moves it to the safe side.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, bicgstab

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.models.dynamics import Dynamics, dynamics_of
from jaxpoac.models.sparse import SparseTabular, sparse_form

Vector = Float[np.ndarray, " N"]


def discounted_form(model: Env) -> SparseTabular:
    """With rows that sum to one. Files round them, and an infinite sum magnifies the loss."""
    if not isinstance(model, Dynamics) or model.signed or model.time_varying:
        raise InputError(
            "With no horizon, this needs tables of probabilities that do not vary with time. "
            "Pass `horizon`."
        )
    sparse = sparse_form(dynamics_of(model))
    if not sparse.discount < 1:
        raise InputError("With no horizon, the discount must be below 1. Pass `horizon`.")
    if not np.abs(sparse.reward).max() < 1e150:
        raise InputError("With no horizon, rewards must be smaller than 1e150.")
    return with_whole_rows(sparse)


def with_whole_rows(sparse: SparseTabular) -> SparseTabular:
    moves, signals = (
        csr_array(diags_array(1 / rows.sum(axis=1)) @ rows).sorted_indices()
        for rows in (sparse.moves, sparse.signals)
    )
    start = sparse.start / sparse.start.sum()
    return dataclasses.replace(sparse, moves=moves, signals=signals, start=start, horizon=None)


def fixed_point(
    ahead: Callable[[Vector], Vector], reward: Vector, guess: Vector, turns: int, tolerance: float
) -> tuple[Vector, Vector]:
    """An approximate solution of `v = reward + ahead(v)`, and by how much the right side leads."""
    lead = reward + ahead(guess) - guess
    if (size := np.abs(lead).max()) <= tolerance:
        return guess, lead
    system = LinearOperator((len(guess),) * 2, lambda v: v - ahead(v), dtype=float)
    # The method can break down, as on a deterministic chain. Plain sweeps cannot.
    with np.errstate(all="ignore"):
        change = bicgstab(system, lead / size, rtol=0, atol=tolerance / size, maxiter=turns)[0]
        values = guess + size * change
        found = reward + ahead(values) - values
    if np.abs(found).max() < size / 100:
        return values, found
    values, lead = (values, found) if np.abs(found).max() < size else (guess, lead)
    for _ in range(turns):
        values, lead = values + lead, ahead(lead)
    return values, reward + ahead(values) - values

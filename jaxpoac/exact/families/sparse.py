"""Tabular models that keep only their nonzero probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from jaxpoac.core.checks import check_distributions, check_shape, finite_array, is_not_one
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.exact.families.base import Diagnosis, FileForm
from jaxpoac.exact.families.tabular import TabularFamily, checked_visible
from jaxpoac.models.dynamics import Dynamics, Names
from jaxpoac.models.sparse import SparseTabular, best_form, check_pairs, sparse_form
from jaxpoac.models.tabular import checked_terms


def _from_cells(
    transition_cells: np.ndarray,
    transition_values: np.ndarray,
    emission_cells: np.ndarray,
    emission_values: np.ndarray,
    observations: np.ndarray,
    reward: np.ndarray,
    start: np.ndarray,
    visible: Any = 1,
    *,
    discount: float,
    horizon: int | None,
    names: Names,
) -> Dynamics:
    reward, start = finite_array("reward", reward), finite_array("start", start)
    sizes = check_shape("start", start, check_shape("reward", reward, {}, "S A"), "S")
    check_distributions("start", start)
    sizes["O"] = check_count("observations", observations.squeeze()[()])
    check_pairs(sizes["S"], sizes["A"], sizes["O"])
    start_emits = emission_cells.shape[-1:] == (2,)
    moves = _rows("transition", transition_cells, transition_values, "SAS", sizes)
    signals = _rows("emission", emission_cells, emission_values, "ASO"[start_emits:], sizes)
    if start_emits:
        signals = signals[np.tile(np.arange(sizes["S"]), sizes["A"])]
    terms = checked_terms(sizes, discount, horizon, names)
    model = SparseTabular(moves, signals, reward, start, *terms, start_emits=start_emits)
    return best_form(checked_visible(model, visible))


def _rows(
    field: str, cells: np.ndarray, values: np.ndarray, axes: str, sizes: dict[str, int]
) -> csr_array:
    """With a row for each action and state. A cell that is listed twice holds the sum."""
    values, shape = finite_array(f"{field}_values", values), [sizes[axis] for axis in axes]
    if values.ndim != 1 or cells.shape != (len(values), len(axes)) or cells.dtype.kind not in "iu":
        raise InputError(f"{field}_cells must hold {len(axes)} integers for each {field}_values.")
    if (wrong := ((cells < 0) | (cells >= shape)).any(axis=1) | (values < 0)).any():
        cell, value = cells[wrong.argmax()].tolist(), values[wrong.argmax()]
        cause = "is negative" if value < 0 else f"is outside a table of shape {tuple(shape)}"
        raise InputError(f"{field}{cell} {cause}.")
    *given, outcome = cells.astype(np.int64).T
    flipped = slice(None, None, -1 if axes == "SAS" else 1)
    row = np.ravel_multi_index(given[flipped], shape[:-1][flipped])
    rows = csr_array((values, (row, outcome)), (np.prod(shape[:-1]), shape[-1]))
    rows.eliminate_zeros()
    sums = rows.sum(axis=1)
    if (wrong := is_not_one(sums)).any():
        index = [*map(int, np.unravel_index(wrong.argmax(), shape[:-1][flipped]))][flipped]
        raise InputError(f"The probabilities of {field}{index} sum to {sums[wrong][0]:.7g}, not 1.")
    return rows


class SparseFamily(TabularFamily):
    file_form = FileForm(
        (
            *("transition_cells", "transition_values", "emission_cells", "emission_values"),
            *("observations", "reward", "start"),
        ),
        _from_cells,
        optional=("visible",),
        named=True,
    )

    def diagnose(self) -> Diagnosis:
        model, (facts, sections) = sparse_form(self.model), super().diagnose()
        counts = f"{model.moves.nnz:,} transitions and {model.signals.nnz:,} emissions can happen"
        storage = {"Storage": [("Sparse", counts)]}
        return Diagnosis(facts | {"nonzeros": model.moves.nnz}, storage | sections)

    def arrays(self) -> Mapping[str, Any]:
        model = sparse_form(self.model)
        moves = model.moves.tocoo()
        signals = (model.first_signals() if model.start_emits else model.signals).tocoo()
        action, state = np.divmod(moves.row, model.states)
        emitters = np.divmod(signals.row, model.states)[model.start_emits :]
        return {
            "transition_cells": np.column_stack([state, action, moves.col]),
            "transition_values": moves.data,
            "emission_cells": np.column_stack([*emitters, signals.col]),
            "emission_values": signals.data,
            "observations": model.observations,
            "reward": model.reward,
            "start": model.start,
            "visible": model.visible if model.visible > 1 else None,
        }

"""Beliefs that span all those that can occur, for each step and remembered past."""

import numpy as np
import scipy.linalg
from jaxtyping import Float

from jaxpoac.errors import check_fits
from jaxpoac.exact.window_chain import WindowChain

_RANK_TOLERANCE = 1e-11


def spanning_beliefs(chain: WindowChain, horizon: int) -> list[Float[np.ndarray, "K A R S"]]:
    """For each step, laws of the state given a history that ends before that step's observation.

    They are grouped by the history's last M pairs and padded with zeros. Each belongs to a real
    history: an orthonormal basis would turn rounding errors into directions, step after step.
    """
    model = chain.model
    beliefs = np.zeros((chain.kept, model.actions, 1, model.states))
    beliefs[0, 0, 0] = model.start
    spans, entries = [beliefs], 0
    for step in range(horizon - 1):
        groups = _observed(beliefs, chain.emission_at(step))
        rank = max(map(len, groups.values()))
        entries += chain.kept * model.actions * rank * max(model.states, model.observations)
        check_fits(
            f"Link functions with --memory {chain.windows.memory}",
            8 * entries * (horizon + 3) / (step + 1),
            "Lower --memory or --horizon.",
        )
        posteriors = np.zeros((chain.kept, 1, rank, model.states))
        for kept, rows in groups.items():
            posteriors[kept, 0, : len(rows)] = rows
        beliefs = posteriors @ model.transition_at(step).swapaxes(0, 1)
        spans.append(beliefs)
    return spans


def _observed(
    beliefs: Float[np.ndarray, "K A R S"], emission: Float[np.ndarray, "A O S"]
) -> dict[int, Float[np.ndarray, "_ S"]]:
    """Spanning beliefs after the observation, by the part of the window that will be kept."""
    chances = (beliefs @ emission.swapaxes(1, 2)).swapaxes(2, 3)
    possible = np.stack(np.nonzero(chances))
    kept = np.ravel_multi_index(tuple(possible[:3]), chances.shape[:3]) % len(beliefs)
    order = np.argsort(kept, kind="stable")
    labels, firsts = np.unique(kept[order], return_index=True)
    groups = {}
    for label, (k, a, o, r) in zip(
        labels.tolist(), np.split(possible[:, order], firsts[1:], axis=1), strict=True
    ):
        groups[label] = _independent(beliefs[k, a, r] * emission[a, o] / chances[k, a, o, r, None])
    return groups


def _independent(rows: Float[np.ndarray, "N S"]) -> Float[np.ndarray, "R S"]:
    """A well-spread subset of the rows with the same span."""
    if len(rows) == 1:
        return rows
    columns = rows[:, rows.any(axis=0)].T
    triangle, pivots = scipy.linalg.qr(columns, mode="r", pivoting=True, check_finite=False)
    return rows[pivots[: np.count_nonzero(np.abs(triangle.diagonal()) > _RANK_TOLERANCE)]]

"""Beliefs that span all those that can occur, for each step and remembered past."""

import numpy as np
import scipy
from jaxtyping import Float

from jaxpoac.core.errors import check_fits
from jaxpoac.exact.window_chain import WindowChain
from jaxpoac.models.psr import IMPOSSIBLE

_RANK_TOLERANCE = 1e-11

_Groups = dict[int, Float[np.ndarray, "_ S"]]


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
        posteriors = _observed(_forgotten(beliefs, model.observations), chain, step)
        rank = max(map(len, posteriors.values()))
        size = chain.kept * model.actions * rank * max(model.states, model.observations)
        entries += size
        check_fits(
            f"Link functions with `memory={chain.windows.memory}`",
            8 * (entries + (horizon - step + 2) * size),
            "Lower `memory` or `horizon`.",
        )
        moved = model.push_each(step, _padded(posteriors, chain.kept).reshape(1, -1, model.states))
        beliefs = moved.reshape(model.actions, chain.kept, rank, -1).swapaxes(0, 1).copy()
        spans.append(beliefs)
    return spans


def _forgotten(
    beliefs: Float[np.ndarray, "K A R S"], observations: int
) -> Float[np.ndarray, "k A r S"]:
    """Pool the pasts that differ only in their oldest pair, keeping apart the last actions."""
    kept, actions, _, states = beliefs.shape
    count = max(kept // observations, actions)
    pools = beliefs.reshape(-1, count, *beliefs.shape[2:])
    occurs = pools.sum(axis=3) > 0
    groups = {
        index: _independent(pools[:, index][occurs[:, index]])
        for index in np.flatnonzero(occurs.any(axis=(0, 2))).tolist()
    }
    return _padded(groups, count).reshape(count // actions, actions, -1, states)


def _observed(beliefs: Float[np.ndarray, "k A R S"], chain: WindowChain, step: int) -> _Groups:
    """Spanning beliefs after the observation, by the part of the window that will be kept."""
    emission = chain.emission_at(step)
    chances = emission @ beliefs.swapaxes(2, 3)
    least = IMPOSSIBLE if chain.model.signed else 0
    possible = np.stack(np.nonzero(chances > least))
    kept = np.ravel_multi_index(tuple(possible[:3]), chances.shape[:3]) % chain.kept
    order = np.argsort(kept, kind="stable")
    labels, firsts = np.unique(kept[order], return_index=True)
    members = np.split(possible[:, order], firsts[1:], axis=1)
    return {
        label: _independent(beliefs[k, a, r] * emission[a, o] / chances[k, a, o, r, None])
        for label, (k, a, o, r) in zip(labels.tolist(), members, strict=True)
    }


def _padded(groups: _Groups, count: int) -> Float[np.ndarray, "count R S"]:
    table = np.zeros((count, *max(groups.values(), key=len).shape))
    for index, rows in groups.items():
        table[index, : len(rows)] = rows
    return table


def _independent(rows: Float[np.ndarray, "N S"]) -> Float[np.ndarray, "R S"]:
    """A well-spread subset of the rows with the same span."""
    if len(rows) == 1:
        return rows
    columns = rows[:, rows.any(axis=0)].T
    triangle, pivots = scipy.linalg.qr(columns, mode="r", pivoting=True, check_finite=False)
    return rows[pivots[: np.count_nonzero(np.abs(triangle.diagonal()) > _RANK_TOLERANCE)]]

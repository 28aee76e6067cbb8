"""Removal of the alpha vectors that are best at no belief."""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpoac.exact.work import WorkLimit, product_work

_TOLERANCE, _ROUNDING = 1e-10, 1e-14
"""A vector goes if others match it in each state, but for these shares of its own shortfall from
the best there, and of that best. A tolerance shared by all would grow with any huge penalty."""
_CHUNK_ENTRIES = 2**19


def prune(vectors: Float[np.ndarray, "N S"], limit: WorkLimit) -> Int[np.ndarray, " n"]:
    """The places of a subset with the same upper envelope over beliefs."""
    limit.spend(50_000 + 20 * vectors.size)
    top = vectors.max(axis=0)
    # What the safest vector beats everywhere must not set the scale.
    safest = (vectors - top).min(axis=1).argmax()
    stays = (vectors > vectors[safest]).any(axis=1)
    stays[safest] = True
    if len(vectors := vectors[stays]) == 1:
        return np.flatnonzero(stays)
    spread = np.ptp(vectors, axis=0)
    scaled = (vectors - top)[:, spread > 0] / spread.max()
    noise = _ROUNDING * np.abs(top)[spread > 0] / spread.max()
    kept = np.unique(scaled.argmax(axis=0))
    pending = np.setdiff1d(np.arange(len(vectors)), kept)
    while len(pending):
        entries = len(pending) * (len(kept) + scaled.shape[1] ** 2)
        chunks = np.array_split(pending, min(1 + entries // _CHUNK_ENTRIES, len(pending)))
        games = [_play(scaled[chunk], scaled[kept], noise, limit) for chunk in chunks]
        beaten, witnesses = map(np.concatenate, zip(*games, strict=True))
        pending, witnesses = pending[~beaten], witnesses[~beaten]
        if len(pending):
            # Whatever is best at a witness belongs to the envelope. A sample of them is enough.
            witnesses = witnesses[:: 1 + len(pending) * len(witnesses) // (8 * _CHUNK_ENTRIES)]
            limit.spend(product_work(len(witnesses), scaled.shape[1], len(pending)))
            winners = np.unique((witnesses @ scaled[pending].T).argmax(axis=1))
            kept, pending = np.append(kept, pending[winners]), np.delete(pending, winners)
    return np.flatnonzero(stays)[kept]


def _play(
    vectors: Float[np.ndarray, "N S"],
    rivals: Float[np.ndarray, "n S"],
    noise: Float[np.ndarray, " S"],
    limit: WorkLimit,
) -> tuple[Bool[np.ndarray, " N"], Float[np.ndarray, "N S"]]:
    """Whether a mixture of rivals beats each vector in all states, or else where it does best.

    Entries lie in [-1, 0]. This is a matrix game with positive payoffs `2 + vector - rival`,
    solved for all vectors at once by the revised simplex method: maximise the sum of y, subject
    to `y @ payoffs <= 1`. A vector counts as beaten only once the mixture has been checked
    directly, so a numerical failure can keep a useless vector but never lose a useful one.
    """
    count, states = vectors.shape
    beaten, witnesses = np.zeros(count, bool), np.ones((count, states))
    active, identity = np.arange(count), np.eye(states)
    inverse = np.tile(identity, (count, 1, 1))
    basis = np.full((count, states), -1)  # a rival's index, or -1 for a slack
    for _ in range(20 + 6 * states):
        limit.spend(150_000 + 15 * inverse.size + product_work(len(active), states, len(rivals)))
        own, in_play = vectors[active], basis >= 0
        levels = np.maximum(inverse.sum(axis=2), 0)
        prices = np.einsum("nb,nbs->ns", in_play, inverse)
        mixture = levels * (in_play & (levels > _ROUNDING))
        total = mixture.sum(axis=1)
        lead = total[:, None] * own - np.einsum("nb,nbs->ns", mixture, rivals[basis])
        beaten[active] = (total > 0) & (lead <= total[:, None] * (noise - _TOLERANCE * own)).all(
            axis=1
        )
        witnesses[active] = prices

        rival = (prices @ rivals.T).argmax(axis=1)
        payoffs = 2 + own - rivals[rival]
        rival_gain, slack_gain = 1 - (prices * payoffs).sum(axis=1), -prices.min(axis=1)
        use_slack = slack_gain > rival_gain
        entering = np.where(use_slack[:, None], identity[prices.argmin(axis=1)], payoffs)
        column = np.einsum("nbs,ns->nb", inverse, entering)
        ratios = np.where(column > 1e-9, levels / np.maximum(column, 1e-9), np.inf)
        improves = np.maximum(rival_gain, slack_gain) > _TOLERANCE / 100
        go = improves & ~beaten[active] & np.isfinite(ratios).any(axis=1)
        if not go.any():
            break
        active, inverse, basis, column = active[go], inverse[go], basis[go], column[go]
        leaving = np.arange(len(active)), ratios[go].argmin(axis=1)
        pivot_row = inverse[leaving] / column[leaving][:, None]
        inverse -= column[:, :, None] * pivot_row[:, None]
        inverse[leaving], basis[leaving] = pivot_row, np.where(use_slack, -1, rival)[go]
    return beaten, witnesses

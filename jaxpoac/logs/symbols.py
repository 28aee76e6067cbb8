"""A log in symbols: real observations by their nearest centre, and rewards by their level."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.cluster on first use, which keeps it out of the commands' start
from jaxtyping import Float, Int

from jaxpoac.logs.log import Log, joined_codes

LEVELS = 24
"""The most for the rewards of one action."""
_SAMPLE, _ROWS_PER_SYMBOL = 50_000, 200


class Coded(NamedTuple):
    log: Log
    symbol: Int[np.ndarray, " T"]
    symbols: int
    level: Int[np.ndarray, " T"]
    """Of each reward, among those of its action."""
    cells: tuple[Float[np.ndarray, "D P"], Float[np.ndarray, "K P"]] | None
    """The projection of real observations, and each symbol's centre there."""

    @property
    def action(self) -> Int[np.ndarray, " T"]:
        return self.log.action.codes

    @property
    def blind_start(self) -> bool:
        """Whether every episode begins with one symbol, as if nothing had been seen yet."""
        return np.ptp(self.symbol[self.log.starts]) == 0

    @property
    def coarse(self) -> Int[np.ndarray, " T"]:
        """The level, as one of at most eight."""
        return self.level // (self.level.max() // 8 + 1)


def coded(log: Log, most_symbols: int = 64) -> Coded:
    seen, level = log.observation, _levels(log)
    if not seen.real:
        return Coded(log, seen.codes, seen.size, level, None)
    vectors, rng = np.asarray(seen.numbers)[seen.codes], np.random.default_rng(0)
    sample = rng.permutation(len(vectors))[:_SAMPLE]
    projection = _telling_directions(log, vectors, level, sample)
    points = vectors @ projection
    count = np.clip(len(points) // _ROWS_PER_SYMBOL, 2, most_symbols)
    count = min(count, len(np.unique(points[sample], axis=0)))
    with warnings.catch_warnings(action="ignore"):  # A centre may lose all its points.
        centres = scipy.cluster.vq.kmeans2(points[sample], count, minit="++", seed=rng)[0]
    used, symbol = np.unique(scipy.cluster.vq.vq(points, centres)[0], return_inverse=True)
    return Coded(log, symbol, len(used), level, (projection, centres[used]))


def _levels(log: Log) -> Int[np.ndarray, " T"]:
    """Its rank where an action has few rewards, and else a quantile, finer in the tails."""
    ranks = np.unique(np.float32(log.reward), return_inverse=True)[1]
    pair = joined_codes(log.action.codes, ranks)
    rows, action = np.bincount(pair), np.zeros(pair.max() + 1, int)
    action[pair] = log.action.codes
    first, below = np.searchsorted(action, action), np.cumsum(rows) - rows
    share = (below - below[first]) / np.bincount(action, rows)[action]
    quantile = (LEVELS * np.arcsin(np.sqrt(share)) / (np.pi / 2)).astype(int)
    return np.where(np.bincount(action)[action] > LEVELS, quantile, np.arange(len(rows)) - first)[
        pair
    ]


def _telling_directions(
    log: Log, vectors: Float[np.ndarray, "T D"], level: Int[np.ndarray, " T"], rows: np.ndarray
) -> Float[np.ndarray, "D P"]:
    """Each is as long as it correlates with the steps around it, so mere noise takes no symbols."""
    own, last = vectors[rows] - vectors[rows].mean(axis=0), len(vectors) - 1
    near = (rows - (log.step[rows] > 0)), (rows + (log.left[rows] > 0))
    around = [(vectors[at] - vectors[rows].mean(axis=0)) * (at != rows)[:, None] for at in near]
    for at in (rows, (rows - 1).clip(0, last)):
        taken = log.action.codes[at, None] % 16 == np.arange(16)
        around += [taken, taken * level[at, None]]
    others = np.concatenate(around, axis=1)
    others -= others.mean(axis=0)
    inward, outward = _whitening(own), _whitening(others)
    if not min(inward.shape[1], outward.shape[1]):
        return np.eye(vectors.shape[1])
    turn, correlations, _ = np.linalg.svd((own @ inward).T @ others @ outward / len(rows), False)
    return inward @ turn * correlations.clip(1e-3)


def _whitening(rows: Float[np.ndarray, "N D"]) -> Float[np.ndarray, "D R"]:
    scales = np.where(rows.std(axis=0) > 0, rows.std(axis=0), np.inf)
    variances, axes = np.linalg.eigh((rows / scales).T @ (rows / scales) / len(rows))
    kept = variances > 1e-8
    return axes[:, kept] / np.sqrt(variances[kept]) / scales[:, None]

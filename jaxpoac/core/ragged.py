"""Lists of different lengths that lie end to end, as the rows of a sparse matrix do."""

import numpy as np
from jaxtyping import Int


def members_of(
    starts: Int[np.ndarray, " L+1"], lists: Int[np.ndarray, " N"]
) -> tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"]]:
    """For each member of the chosen `lists`, the place of its list among them, and its own place.

    List i runs from `starts[i]` up to `starts[i + 1]`.
    """
    first = starts[lists].astype(np.int64)
    lengths = starts[lists + 1] - first
    owner = np.repeat(np.arange(len(lists)), lengths)
    return owner, np.arange(len(owner)) + (first - np.cumsum(lengths) + lengths)[owner]


def starts_of(owners: Int[np.ndarray, " E"], lists: int) -> Int[np.ndarray, " lists+1"]:
    """Where each list would start, were the members sorted by their `owners`."""
    return np.concatenate([[0], np.bincount(owners, minlength=lists).cumsum()])


def ranks_of(owners: Int[np.ndarray, " E"]) -> Int[np.ndarray, " E"]:
    """How many earlier members have the same owner."""
    order, ranks = np.argsort(owners, kind="stable"), np.empty(len(owners), int)
    ranks[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    return ranks

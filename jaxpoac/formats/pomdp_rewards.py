"""Expected rewards from `R:` entries, without the whole table R[a,s,s',o]."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_BLOCK_CELLS = 2**21


class RewardEntry(NamedTuple):
    """`values` for the cells at `indices` (None is a wildcard), filling the axes after them."""

    indices: tuple[int | None, ...]
    values: float | Float[np.ndarray, "..."]

    def along(self, axis: int) -> int | None:
        return self.indices[axis] if axis < len(self.indices) else None

    def varies(self, axis: int) -> bool:
        return axis >= len(self.indices) or self.indices[axis] is not None


def expected_rewards(
    entries: Sequence[RewardEntry],
    transition: Float[np.ndarray, "A S S"],
    emission: Float[np.ndarray, "A S O"],
) -> Float[np.ndarray, "A S"]:
    """Replay the entries in order on one block of (action, state) rows at a time.

    An axis on which no entry varies has length one, so the usual file needs one small block.
    """
    actions, states, _ = transition.shape
    by_state, by_arrival, by_observation = (
        any(entry.varies(axis) for entry in entries) for axis in (1, 2, 3)
    )
    if not by_observation:
        emission = emission.sum(axis=-1, keepdims=True)
    rows = max(1, _BLOCK_CELLS // emission[0].size)
    steps = (max(1, rows // states), rows if by_state else states)

    by_block = defaultdict(list)
    for order, entry in enumerate(entries):
        block = (
            None if (index := entry.along(axis)) is None else index // steps[axis]
            for axis in (0, 1)
        )
        by_block[tuple(block)].append(order)

    expected = np.zeros((actions, states))
    for a, s in itertools.product(range(0, actions, steps[0]), range(0, states, steps[1])):
        here = np.s_[a : a + steps[0], s : s + steps[1]]
        height, width = expected[here].shape
        table = np.zeros(
            (height, width if by_state else 1, states if by_arrival else 1, emission.shape[-1])
        )
        blocks = itertools.product((None, a // steps[0]), (None, s // steps[1]))
        for order in sorted(order for block in blocks for order in by_block[block]):
            indices, values = entries[order]
            cells = (
                slice(None) if index is None else index - offset
                for index, offset in zip(indices, (a, s, 0, 0), strict=False)
            )
            table[tuple(cells)] = values
        on_arrival = np.einsum("asto,ato->ast", table, emission[here[0]])
        expected[here] = np.einsum("ast,ast->as", transition[here], on_arrival)
    return expected

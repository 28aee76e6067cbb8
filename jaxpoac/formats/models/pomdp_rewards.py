"""Expected rewards from `R:` entries, without the whole table R[a,s,s',o]."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.sparse import coo_array, csr_array

from jaxpoac.core.ragged import members_of
from jaxpoac.formats.models.writes import Writes

_BLOCK_CELLS = 2**18


def expected_rewards(rewards: Writes, moves: Any, signals: Any) -> Float[np.ndarray, "A S"]:
    """`moves` and `signals`, dense or sparse, have a row for each action and state.

    Only transitions that can happen are looked up, and observations only where an entry names one.
    """
    actions, states, _, observations = rewards.shape
    emitted, signals = signals.sum(axis=1), csr_array(signals)
    expected = np.zeros(actions * states)
    height = max(_BLOCK_CELLS * len(expected) // max(moves.size, 1), 1)
    for first in range(0, len(expected), height):
        block = coo_array(moves[first : first + height])
        action, state = np.divmod(first + block.row.astype(np.int64), states)
        cells, arrival = (action, state, block.col), action * states + block.col
        earned = rewards.at((*cells, None))[0] * emitted[arrival]
        special = np.flatnonzero(rewards.may_vary_last(cells))
        for part in np.array_split(special, 1 + len(special) * observations // _BLOCK_CELLS):
            owner, entry = members_of(signals.indptr, arrival[part])
            paid = rewards.at((*(axis[part][owner] for axis in cells), signals.indices[entry]))[0]
            earned[part] = np.bincount(owner, paid * signals.data[entry], len(part))
        expected[first : first + height] = np.bincount(
            block.row, earned * block.data, block.shape[0]
        )
    return expected.reshape(actions, states)

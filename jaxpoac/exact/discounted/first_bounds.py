"""Bounds that need no beliefs. Each has a vector for each action, in the shifted rewards."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from jaxpoac.core.ragged import members_of
from jaxpoac.exact.discounted.blocks import Blocks
from jaxpoac.exact.discounted.linear import fixed_point

_TURNS, _IMPROVEMENTS = 200, 200
_INFORMED_WORK, _INFORMED_SWEEPS = 1e8, 1000


def repeated_action_values(blocks: Blocks, tolerance: float) -> Float[np.ndarray, "X A K"]:
    """From below: what taking one action for ever earns."""
    model, rows = blocks.model, []
    for action, reward in enumerate(model.reward.T - blocks.shift):
        moves = model.discount * model.moves[action * model.states : (action + 1) * model.states]
        values = fixed_point(moves.dot, reward, reward, _TURNS, tolerance)[0].clip(max=0)
        rows.append(values - blocks.excess(values, reward + moves @ values))
    return _by_slot(blocks, np.stack(rows)) * (1 + blocks.rounding)


def informed_values(
    blocks: Blocks, tolerance: float, stop: Callable[[], bool]
) -> Float[np.ndarray, "X A K"]:
    """From above: what an agent could earn if it learned each state one step late (Hauskrecht).

    The sweeps begin at the values of an agent that sees the state, and each one is a bound too.
    """
    model, values = blocks.model, _seeing_values(blocks, tolerance, stop)
    steps = model.moves.tocoo()
    arrival = steps.row // model.states * model.states + steps.col
    work = np.diff(model.signals.indptr)[arrival].sum() * (model.actions + 4)
    if sweeps := min(int(_INFORMED_WORK // (4 * work)) * 4, _INFORMED_SWEEPS):
        owner, entry = members_of(model.signals.indptr, arrival)
        keys = steps.row[owner] * np.int64(model.observations) + model.signals.indices[entry]
        keys, row = np.unique(keys, return_inverse=True)
        chances = model.discount * steps.data[owner] * model.signals.data[entry]
        ahead = csr_array((chances, (row, steps.col[owner])), (len(keys), model.states))
    for _ in range(sweeps):
        later = np.bincount(keys // model.observations, (ahead @ values.T).T.copy().max(axis=0))
        backed = (model.reward.T - blocks.shift + later.reshape(values.shape)) * (
            1 - blocks.rounding
        )
        gain, values = (values - backed).max(), np.minimum(values, backed)
        if gain <= tolerance or stop():
            break
    return _by_slot(blocks, values) * (1 - blocks.rounding)


def _seeing_values(
    blocks: Blocks, tolerance: float, stop: Callable[[], bool]
) -> Float[np.ndarray, "A S"]:
    """By policy iteration. Whatever error is left is added on."""
    model, everywhere = blocks.model, np.arange(blocks.model.states)
    reward, moves = (model.reward.T - blocks.shift).ravel(), model.discount * model.moves

    def backed_up(values: Float[np.ndarray, " S"]) -> Float[np.ndarray, "A S"]:
        return (reward + moves @ values).reshape(-1, model.states) * (1 - blocks.rounding)

    values = np.zeros(model.states)
    for turn in range(_IMPROVEMENTS):
        options = backed_up(values)
        if np.ptp(options.max(axis=0) - values) <= tolerance or (turn > 30 and stop()):
            break
        values = options.max(axis=0)
        # Plain sweeps are the quicker way to a first policy that is nearly right.
        if turn >= 30:
            rows = options.argmax(axis=0) * model.states + everywhere
            values = fixed_point(moves[rows].dot, reward[rows], values, _TURNS, tolerance / 4)[0]
            values = values.clip(max=0)
    rise = (backed_up(values).max(axis=0) - values).max() / (1 - model.discount)
    return backed_up((values + rise + abs(rise) * blocks.rounding).clip(max=0))


def _by_slot(blocks: Blocks, values: Float[np.ndarray, "A S"]) -> Float[np.ndarray, "X A K"]:
    """The state that stands for the start comes next, and padding last."""
    extended = np.column_stack([values, values @ blocks.model.start, np.zeros(len(values))])
    return extended[:, blocks.states].swapaxes(0, 1).copy()

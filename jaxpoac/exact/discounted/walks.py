"""Beliefs worth backing up: those met on simulated episodes."""

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.exact.discounted.blocks import Blocks, Points, normalised, products_by_action
from jaxpoac.exact.discounted.lower import Controller

_CONTROLLER, _STATE, _INFORMED = range(3)
"""A walker follows the controller, or the upper vectors at its hidden state or at its belief."""
_GUIDE_SHARES, _SWITCH, _RANDOM = (0.7, 0.2, 0.1), 0.1, 0.1


class Walkers:
    def __init__(
        self,
        blocks: Blocks,
        informed: Float[np.ndarray, "X A K"],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._blocks, self._informed, self._rng = blocks, informed, rng
        self._beliefs, self._slot = self._starts(count)
        self._guide = np.zeros(count, int)

    def walk(self, controller: Controller, steps: int, least_gap: float) -> Points:
        """The beliefs met, latest first. A walker starts again where there is nothing to gain."""
        blocks, rng, count, met = self._blocks, self._rng, len(self._slot), []
        for _ in range(steps):
            beliefs, slot = self._beliefs, self._slot
            (lower, own), upper = (
                controller.at(beliefs),
                products_by_action(beliefs, self._informed),
            )
            open_ = upper.max(axis=1) - lower > least_gap
            met.append(beliefs.at(open_))
            switches = rng.random(count) < _SWITCH
            self._guide[switches] = rng.choice(3, switches.sum(), p=_GUIDE_SHARES)
            seeing = self._informed[beliefs.block, :, slot].argmax(axis=1)
            action = np.choose(self._guide, [own, seeing, upper.argmax(axis=1)])
            action = np.where(
                rng.random(count) < _RANDOM, rng.integers(blocks.actions, size=count), action
            )
            self._step(action)
            again = ~open_ | (rng.random(count) < (1 - blocks.discount) / 2)
            fresh, self._slot[again] = self._starts(int(again.sum()))
            self._beliefs.block[again], self._beliefs.rows[again] = fresh
        return Points.joined(*reversed(met))

    def _step(self, action: Int[np.ndarray, " N"]) -> None:
        """The hidden state moves as a belief that is sure of it does."""
        (block, rows), count = self._beliefs, len(action)
        sure = np.zeros_like(rows)
        sure[np.arange(count), self._slot] = 1
        # Rounding may have taken all weight from the true state.
        both = Points(np.tile(block, 2), np.concatenate([sure, rows + 1e-300 * sure]))
        owner, _, children = self._blocks.children(both, np.tile(action, 2)[:, None])
        half = len(owner) // 2
        totals = children.rows[:half].cumsum()
        drawn = np.searchsorted(totals, np.arange(count) + self._rng.uniform(1e-9, 1 - 1e-9, count))
        child, self._slot = np.divmod(drawn, rows.shape[1])
        self._beliefs = normalised(children.at(half + child))

    def _starts(self, count: int) -> tuple[Points, Int[np.ndarray, " N"]]:
        roots = self._blocks.roots
        drawn = np.searchsorted(roots.rows.cumsum(), self._rng.uniform(1e-9, 1 - 1e-9, count))
        root, slot = np.divmod(drawn, roots.rows.shape[1])
        return normalised(roots.at(root)), slot

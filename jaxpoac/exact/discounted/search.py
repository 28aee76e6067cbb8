"""Tightening both bounds, with the time shared out by what each kind of work has lately gained."""

import dataclasses
import time
from collections.abc import Callable, Iterator

import numpy as np

from jaxpoac.exact.discounted.blocks import Blocks, Points, normalised
from jaxpoac.exact.discounted.first_bounds import informed_values, repeated_action_values
from jaxpoac.exact.discounted.lower import Controller
from jaxpoac.exact.discounted.upper import Sawtooth
from jaxpoac.exact.discounted.walks import Walkers

_WALKERS, _STEPS = 32, 32
_BATCH, _BATCH_ENTRIES = 128, 2**21
_LEAST_GAIN = 1e-5
"""As a share of the gap, spread over the steps that count. A node that gains less is not kept."""
_FADING, _POLISHES = 0.6, 4


@dataclasses.dataclass
class _Account:
    """One kind of work, and fading sums of what it took and gained."""

    work: Callable[[], Iterator[None]]
    turns: float = 0.0
    """Its seconds, each divided by its share at the time. The least goes next."""
    seconds: float = 1e-9
    raised: float = 0.0
    lowered: float = 0.0

    def note(self, seconds: float, raised: float, lowered: float) -> None:
        self.seconds = _FADING * self.seconds + seconds
        self.raised = _FADING * self.raised + raised
        self.lowered = _FADING * self.lowered + lowered


class Tightening:
    def __init__(
        self, blocks: Blocks, precision: float, seed: int, stop: Callable[[], bool]
    ) -> None:
        self._blocks, self._precision = blocks, precision
        self._tolerance = precision * (1 - blocks.discount) / 100
        informed = informed_values(blocks, self._tolerance, stop)
        repeated = repeated_action_values(blocks, self._tolerance)
        self.controller = Controller(blocks, repeated, informed.max(axis=1))
        self._sawtooth = Sawtooth(blocks, informed)
        branches = np.diff(blocks.first_branch[:: blocks.actions]).mean()
        self._batch = int(np.clip(_BATCH_ENTRIES / branches / blocks.width, 1, _BATCH))
        self._walkers = Walkers(blocks, informed, _WALKERS, np.random.default_rng(seed))
        self._lower, self._upper = self.controller.value(), self._sawtooth.value()
        self._pruned_at = 0

    def bounds(self) -> Iterator[tuple[float, float]]:
        """Ever tighter ones, in the model's rewards, until they meet or the memory is full."""
        accounts = walk, close, refine = [*map(_Account, (self._walk, self._close, self._refine))]
        elapsed = 0.0
        yield self._unshifted()
        while not self.controller.full:
            if -np.subtract(*self._unshifted()) <= self._precision:
                yield from self._polish()
                return
            account = min(accounts, key=lambda account: account.turns)
            began, lower, upper = time.perf_counter(), self._lower, self._upper
            for _ in account.work():
                yield self._unshifted()
            self._lower, self._upper = self.controller.value(), self._sawtooth.value()
            elapsed += (seconds := time.perf_counter() - began)
            account.note(seconds, self._lower - lower, upper - self._upper)
            yield self._unshifted()

            # The share of the gap that each would close, in as long again.
            reach = elapsed / max(self._upper - self._lower, self._precision)
            walking, closing, refining = (reach * own.raised / own.seconds for own in accounts)
            if account is close:
                share = 0.5 if closing > walking else 0.05
            elif account is refine:
                # Where the gap cannot be closed, a better policy matters more than its proof.
                least = 1 if walking + closing + refining < 1e-4 else 0.1
                share = np.clip(8 * reach * refine.lowered / refine.seconds - 4, least, 8)
            account.turns += seconds / (1 if account is walk else share)

    def _polish(self) -> Iterator[tuple[float, float]]:
        """What is left of the gap may be the policy's own loss, which is then cheap to remove."""
        for _ in range(_POLISHES):
            before = self._lower
            for work in (self._close, self._walk, self._refine, self._close):
                yield from (self._unshifted() for _ in work())
            self._lower, self._upper = self.controller.value(), self._sawtooth.value()
            yield self._unshifted()
            if self._lower - before < self._precision / 1000:
                return

    def _unshifted(self) -> tuple[float, float]:
        offset, rounding = self._blocks.shift / (1 - self._blocks.discount), self._blocks.rounding
        lower, upper = self._lower * (1 + rounding), self._upper * (1 - rounding)
        slack = abs(offset) * rounding
        return float(lower + offset - slack), float(upper + offset + slack)

    @property
    def _gap_per_step(self) -> float:
        return (self._upper - self._lower) * (1 - self._blocks.discount)

    def _walk(self) -> Iterator[None]:
        return self._back_up(self._walkers.walk(self.controller, _STEPS, self._precision / 10))

    def _close(self) -> Iterator[None]:
        self.controller.close_loops(max(self._tolerance, 1e-4 * self._gap_per_step))
        return iter(())

    def _refine(self) -> Iterator[None]:
        if self._sawtooth.full:
            return self._walk()
        return self._back_up(self._sawtooth.refine(self.controller, self._batch // 2 + 1))

    def _back_up(self, beliefs: Points) -> Iterator[None]:
        """In order, and the start last. Of equal beliefs, only the last is kept."""
        controller, beliefs = (
            self.controller,
            Points.joined(beliefs, normalised(self._blocks.roots)),
        )
        last = {key: place for place, key in enumerate(beliefs.fingerprints())}
        beliefs = beliefs.at(np.sort([*last.values()]))
        if max((self._upper - self._lower) / 100, self._precision) < 1e-6 * -self._lower:
            controller.use_float64()
        for first in range(0, len(beliefs.block), self._batch):
            batch = beliefs.at(slice(first, first + self._batch))
            controller.back_up(batch, _LEAST_GAIN * self._gap_per_step)
            yield
        if controller.backups > 1.1 * self._pruned_at + 512:
            self._pruned_at = controller.backups
            controller.prune()

"""Runs that each take several devices, one run after another."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, UInt32

from jaxpoac.core.compiling import QuickProgram
from jaxpoac.core.sharding import Devices
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result
from jaxpoac.learn.states import LearnerState
from jaxpoac.runs.engines.batch import ALL, Batch
from jaxpoac.runs.engines.layout import Layout


class ShardedBatch(Batch):
    """One run. Its state is read and restored whole, so any number of devices can resume it."""

    def __init__(self, layout: Layout, learners: Sequence[Learner], seeds: Sequence[int]) -> None:
        (learner,), (seed,) = learners, seeds
        super().__init__(learner.rounds, [ALL])
        self._devices = learner.devices
        self._learner = _whole(self._devices, learner)
        self._state = _init(self._devices, self._learner, np.uint32(seed))

    def restore(self, round: int, leaves: Sequence[np.ndarray], part: slice = ALL) -> None:
        def placed(like: Array, rows: np.ndarray) -> Array:
            return jax.make_array_from_callback(like.shape, like.sharding, lambda at: rows[0][at])

        stored = jax.tree.unflatten(jax.tree.structure(self._state), leaves)
        self.round, self._state = round, jax.tree.map(placed, self._state, stored)

    def advance(self, count: int) -> None:
        state = _advance(self._devices, self._learner, self._state, np.int32(count))
        self._state = jax.block_until_ready(state)
        self.round = min(self.round + count, self.rounds)

    def compile(self) -> None:
        self.advance(0)

    def state(self, part: slice = ALL) -> LearnerState:
        return _as_row(_whole(self._devices, self._state))

    def history(self) -> Any:
        return _as_row(self._state.history)

    def result(self) -> Result:
        return _as_row(self._learner.result(self._state))

    def close(self) -> None:
        del self._state, self._learner


@QuickProgram
def _whole(devices: Devices, tree: Any) -> Any:
    return devices.whole(tree)


@QuickProgram
def _init(_: Devices, learner: Learner, seed: UInt32[Array, ""]) -> LearnerState:
    return learner.init(jax.random.PRNGKey(seed))


@QuickProgram
def _advance(
    _: Devices, learner: Learner, state: LearnerState, count: Int[Array, ""]
) -> LearnerState:
    return learner.advance(state, count)


def _as_row(whole: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[None], whole)

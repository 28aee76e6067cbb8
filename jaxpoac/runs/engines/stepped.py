"""Runs whose simulator the host steps: one at a time in each process."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result
from jaxpoac.learn.states import LearnerState
from jaxpoac.runs import hosts
from jaxpoac.runs.engines.batch import ALL, Batch
from jaxpoac.runs.engines.gymnasium import SteppedRun
from jaxpoac.runs.engines.layout import Layout


class SteppedBatch(Batch):
    """Process i plays run i. A process left over repeats the first, and its answers are dropped."""

    def __init__(self, layout: Layout, learners: Sequence[Learner], seeds: Sequence[int]) -> None:
        super().__init__(learners[0].rounds, [ALL])
        self._runs = len(seeds)
        self._own = jax.process_index() if jax.process_index() < self._runs else 0
        # A plain array of the same bits as `jax.random.key(seed)`, which a checkpoint can hold.
        key = jax.random.PRNGKey(np.uint32(seeds[self._own]))
        self._run = SteppedRun(jax.device_put(learners[self._own]), key)
        self._state = self._run.first

    def restore(self, round: int, leaves: Sequence[np.ndarray], part: slice = ALL) -> None:
        own = [jax.device_put(leaf[self._own]) for leaf in leaves]
        self.round, self._state = round, jax.tree.unflatten(jax.tree.structure(self._state), own)

    def advance(self, count: int) -> None:
        for _ in range(min(count, self.rounds - self.round)):
            self._state, _ = self._run.step(self._state)
            self.round += 1

    def compile(self) -> None:
        jax.block_until_ready(self._run.step(self._state))

    def state(self, part: slice = ALL) -> LearnerState:
        return self._by_run(self._state)

    def history(self) -> Any:
        return self._by_run(self._state.history)

    def result(self) -> Result:
        return self._by_run(self._run.learner.result(self._state))

    def close(self) -> None:
        self._run.close()

    def _by_run(self, tree: Any) -> Any:
        rows = hosts.gather(jax.tree.map(lambda leaf: np.asarray(leaf)[None], tree))
        return jax.tree.map(lambda leaf: leaf[: self._runs], rows)

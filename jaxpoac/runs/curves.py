"""The value of the policy that each run would return, were it stopped at one of a few rounds.

This happens outside the learner, which sees none of it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxpoac.core.env import Env
from jaxpoac.core.errors import if_in_reach
from jaxpoac.core.pytrees import take
from jaxpoac.exact import simulated_value, value
from jaxpoac.learn.history import HistoryRows
from jaxpoac.learn.loop import Learner
from jaxpoac.runs.engines.batch import Batch

_MARKS, _EPISODES = 16, 256


def marks_of(learner: Learner) -> list[int]:
    """The rounds after which to take a value.

    Some histories hold it already. A simulator outside JAX gets no steps beyond its budget.
    """
    if learner.selection.history_shows_choice or not learner.env.runs_in_jax:
        return []
    rounds = learner.budget.learning_rounds
    return sorted({-(-rounds * mark // _MARKS) for mark in range(1, _MARKS + 1)})


class ValueCurves:
    """`values` is NaN between the marks. Only the first process fills it."""

    def __init__(self, envs: Sequence[Env], learner: Any, saved: Sequence[Any] = ()) -> None:
        self.marks, self._envs = marks_of(learner), envs
        self.values: Float[np.ndarray, "runs rows"]
        self.values = np.full((len(envs), HistoryRows.of(learner.budget).total), np.nan, np.float32)
        for row, checkpoint in zip(self.values, saved, strict=False):
            if checkpoint is not None and checkpoint.values is not None:
                # A network's run of format 3 has other rounds, and no marks.
                row[: len(checkpoint.values)] = checkpoint.values[: len(row)]

    def note(self, batch: Batch) -> None:
        if batch.round not in self.marks:
            return
        # Every process takes part in gathering the policies.
        policies, alike = batch.result().policy, defaultdict(list)
        for run, env in enumerate(self._envs if jax.process_index() == 0 else ()):
            alike[id(env)].append(run)
        for runs in alike.values():
            rows: Any = np.array(runs)
            found = _values(self._envs[runs[0]], take(policies, rows), len(runs))
            self.values[runs, batch.round - 1] = found


def _values(env: Env, policies: Any, count: int) -> Any:
    def simulated(index: int) -> float | None:
        found = if_in_reach(lambda: simulated_value(env, take(policies, index), episodes=_EPISODES))
        return np.nan if found is None else found.value

    exact = if_in_reach(lambda: value(env, policies))
    return [*map(simulated, range(count))] if exact is None else exact

"""What a network's run needs at its end, prepared on a thread while its round compiles."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from jaxpoac.core.env import is_endless
from jaxpoac.core.pytrees import take
from jaxpoac.core.settings import NETWORK_METHODS
from jaxpoac.runs.engines.batch import Batch
from jaxpoac.runs.experiment import Experiment
from jaxpoac.runs.outcomes import reference_values
from jaxpoac.runs.values import rehearse


class Ahead:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._references: Future | None = None
        self._pool = ThreadPoolExecutor(1)

    def begin(self, batch: Batch) -> None:
        env, settings = self._experiment.env, self._experiment.settings
        # Several devices must be given their programs in one order.
        alone = env.runs_in_jax and not self._experiment.learner.devices.members
        if settings.method not in NETWORK_METHODS or not alone or jax.process_count() > 1:
            return

        def measure() -> None:
            policy = take(batch.result(), 0).policy
            if settings.episodes is None:
                rehearse(env, policy, settings.steps or 0)

        # What fails here fails again, and is reported, when the run comes to it.
        self._pool.submit(measure)
        # The solver is given a time, so it must have the machine to itself.
        if not is_endless(env):
            self._references = self._pool.submit(reference_values, self._experiment)

    def close(self) -> None:
        """An interrupted command then waits only for what has begun."""
        self._pool.shutdown(wait=False, cancel_futures=True)

    def references(self, progress: Callable[..., None]) -> dict[str, Any]:
        if self._references is None:
            return reference_values(self._experiment, progress)
        return self._references.result()

"""The state of every learner."""

import dataclasses
from typing import Any, Self

from jaxtyping import Array, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.learn.counters import StepCount
from jaxpoac.learn.results import RoundInfo


@pytree_dataclass
class LearnerState:
    """Each of a learner's three parts keeps its own."""

    key: PRNGKeyArray
    round: Int[Array, ""]
    status: Int[Array, ""]
    env_steps: StepCount
    search: Any
    collection: Any
    selection: Any
    history: RoundInfo

    def _replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

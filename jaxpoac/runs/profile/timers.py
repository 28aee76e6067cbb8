"""One run, in the pieces that a profile times."""

import abc

import jax
import numpy as np

from jaxpoac.core.settings import NETWORK_METHODS
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.states import LearnerState
from jaxpoac.runs import costs
from jaxpoac.runs.profile import env_speed
from jaxpoac.runs.profile.phases import PhaseSeconds, labelled_seconds, staged_seconds


class Timer(abc.ABC):
    first: LearnerState

    @abc.abstractmethod
    def compile(self) -> None:
        """After this, `advance` compiles nothing."""

    @abc.abstractmethod
    def advance(self, state: LearnerState, count: int) -> LearnerState:
        """It returns only once the rounds have been played."""

    @abc.abstractmethod
    def phase_seconds(self) -> PhaseSeconds:
        """Of one learning round. Ask once a whole run has been played."""

    @abc.abstractmethod
    def env_steps_per_second(self) -> list[float]:
        """Of the environment alone, for each repeat."""

    @abc.abstractmethod
    def round_flops(self) -> int | None: ...

    @abc.abstractmethod
    def close(self) -> None: ...


class CompiledTimer(Timer):
    def __init__(self, learner: Learner, seed: int) -> None:
        self._learner = learner
        self.first = jax.block_until_ready(learner.init(jax.random.key(np.uint32(seed))))

    def compile(self) -> None:
        advance = jax.jit(type(self._learner).advance)
        self._compiled = advance.lower(self._learner, self.first, np.int32(0)).compile()
        self.advance(self.first, 0)

    def advance(self, state: LearnerState, count: int) -> LearnerState:
        return jax.block_until_ready(self._compiled(self._learner, state, np.int32(count)))

    def phase_seconds(self) -> PhaseSeconds:
        run = self._learner, self.first, self.advance
        if self._learner.search.name in NETWORK_METHODS:
            return labelled_seconds(*run, self._compiled.as_text() or "")
        return staged_seconds(*run)

    def env_steps_per_second(self) -> list[float]:
        return env_speed.steps_per_second(self._learner.env, self._learner.batch)

    def round_flops(self) -> int:
        return costs.flops(costs.round_program(self._learner))

    def close(self) -> None:
        pass

"""One run, in the pieces that a profile times."""

import abc
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxpoac.core.settings import NETWORK_METHODS
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.states import LearnerState
from jaxpoac.runs import costs
from jaxpoac.runs.engines.gymnasium import SteppedRun
from jaxpoac.runs.profile import env_speed
from jaxpoac.runs.profile.phases import REPEATS, PhaseSeconds, labelled_seconds, staged_seconds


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


class _TimedCopies:
    """A simulator's copies, with totals of the steps taken and of the seconds spent in them."""

    def __init__(self, copies: Any) -> None:
        self._copies, self.seconds, self.steps = copies, 0.0, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._copies, name)

    def reset(self, *arguments: Any, **options: Any) -> Any:
        return self._timed(self._copies.reset, *arguments, **options)

    def step(self, actions: Any, wanted: np.ndarray) -> Any:
        self.steps += int(np.sum(wanted))
        return self._timed(self._copies.step, jax.device_get(actions), wanted)

    def _timed(self, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        answer = call(*arguments, **options)
        self.seconds += time.perf_counter() - began
        return answer


class SteppedTimer(Timer):
    """It compiles by playing a round, and times the phases as the run goes by.

    A simulator cannot play a round again, so the repeats take turns among the rounds.
    """

    def __init__(self, learner: Learner, seed: int) -> None:
        self._run = SteppedRun(learner, jax.random.key(np.uint32(seed)))
        self.first = self._run.first
        timed: Any = _TimedCopies(self._run._copies)
        self._copies = self._run._copies = timed
        self._rounds: dict[int, tuple[float, ...]] = {}
        """The steps of each, and its seconds in the simulator, in acting and in the update."""

    def compile(self) -> None:
        self.advance(self.first, 1)

    def advance(self, state: LearnerState, count: int) -> LearnerState:
        for index in range(int(state.round), self._run.learner.rounds)[:count]:
            self._copies.seconds, self._copies.steps, began = 0.0, 0, time.perf_counter()
            played = self._run.collect(state)
            collected = time.perf_counter()
            state, _ = jax.block_until_ready(self._run.tell(*played))
            inside, update = self._copies.seconds, time.perf_counter() - collected
            self._rounds[index] = self._copies.steps, inside, collected - began - inside, update
        return state

    def phase_seconds(self) -> PhaseSeconds:
        return dict(
            zip(("environment", "acting", "update"), self._means()[1:].tolist(), strict=True)
        )

    def env_steps_per_second(self) -> list[float]:
        return np.divide(*self._means()[:2]).tolist()

    def _means(self) -> Float[np.ndarray, "4 repeats"]:
        rounds = [self._rounds[index] for index in range(self._run.learner.budget.learning_rounds)]
        turns = range(min(REPEATS, len(rounds)))
        return np.transpose([np.mean(rounds[turn::REPEATS], axis=0) for turn in turns])

    def round_flops(self) -> None:
        return None

    def close(self) -> None:
        self._run.close()

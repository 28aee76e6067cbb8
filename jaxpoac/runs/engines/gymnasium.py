"""A run on a Gymnasium environment, through ask and tell."""

import contextlib
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from jaxpoac.core.errors import InputError, check_count
from jaxpoac.envs.gymnasium.copies import DEFAULT_COPIES, Copies
from jaxpoac.envs.gymnasium.env import GymnasiumEnv
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result, RoundInfo
from jaxpoac.learn.states import LearnerState
from jaxpoac.runs.callbacks import Callback, check_callback, round_record


def run_gymnasium(
    learner: Learner,
    key: PRNGKeyArray,
    *,
    copies: int = DEFAULT_COPIES,
    callback: Callback | None = None,
    policy: Any = None,
) -> Result:
    """`learner.run` for an environment from `from_gymnasium`. `key` also seeds the simulator.

    Each episode gets a seed for `reset`, so a result depends on neither `copies` nor
    `subprocesses`, unless the environment draws from a global generator. `steps` budgets whole
    episodes, while `result.env_steps` counts calls of the environment's `step`.

    Args:
        learner: Any learner that was built on that environment.
        key: A JAX random key.
        copies: The most episodes that run side by side, and share the JAX call of each step. For
            `actor_critic` and `ppo`, `batch` sets it.
        callback: Called after each round with a dictionary of the figures that it has.
        policy: One to start from, as in `learner.run`.

    Examples:
        >>> lake = jaxpoac.from_gymnasium("FrozenLake-v1", horizon=6)
        >>> result = jaxpoac.run_gymnasium(jaxpoac.ucbvi(lake, steps=2000), jax.random.key(0))
        >>> jaxpoac.Status(int(result.status)).label
        'ok'
    """
    check_callback(callback)
    with contextlib.closing(SteppedRun(learner, key, copies, policy)) as run:
        state = run.first
        for index in range(learner.rounds):
            state, info = run.step(state)
            if callback is not None:
                callback(round_record(index, info))
    return learner.result(state)


class SteppedRun:
    """`learner.step` for Gymnasium.

    A simulator's state cannot be saved, so a round that does not follow the last one played begins
    new episodes.
    """

    def __init__(
        self, learner: Learner, key: PRNGKeyArray, copies: int = DEFAULT_COPIES, policy: Any = None
    ) -> None:
        if not isinstance(learner.env, GymnasiumEnv):
            raise InputError("This learner's environment must come from jaxpoac.from_gymnasium.")
        for_learner, self._key = jax.random.split(key)
        self.learner, self.first = learner, learner.init(for_learner, policy)
        wanted, least = learner.collection.copies(learner.env, check_count("copies", copies))
        self._copies, self._round, self._observation = Copies(learner.env, wanted), -1, None
        if self._copies.count < least:
            self.close()
            raise InputError(
                f"The vector environment has {self._copies.count} copies, but the learner has "
                f"{least} parallel ones. Lower `batch`."
            )

    def step(self, state: LearnerState) -> tuple[LearnerState, RoundInfo]:
        return self.tell(*self.collect(state))

    def collect(self, state: LearnerState) -> tuple[LearnerState, dict[str, Any]]:
        """The state that asked, and the arguments of `tell` that answer it."""
        if int(state.round) != self._round:
            state = self.learner.restart(state)
        request, key = self.learner.ask(state), jax.random.fold_in(self._key, state.round)
        answer, self._observation = self.learner.collection.drive(
            request, self._copies, key, self._observation
        )
        self._round = int(state.round) + 1
        return state, answer

    def tell(self, state: LearnerState, answer: dict[str, Any]) -> tuple[LearnerState, RoundInfo]:
        return self.learner._tell_unaudited(state, **answer)

    def close(self) -> None:
        self._copies.close()

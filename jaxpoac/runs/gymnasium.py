"""A run on a Gymnasium environment, through ask and tell."""

import contextlib
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxpoac.core.errors import InputError, check_count
from jaxpoac.envs.gymnasium import GymnasiumEnv
from jaxpoac.envs.gymnasium_copies import DEFAULT_COPIES, Copies
from jaxpoac.envs.gymnasium_episodes import HostEpisodes, Player, play_episodes
from jaxpoac.learn.loop import Learner, LearnerState
from jaxpoac.learn.results import Result
from jaxpoac.runs.callbacks import Callback, check_callback, round_record
from jaxpoac.runs.gymnasium_streams import SteppedStreams


def run_gymnasium(
    learner: Learner,
    key: PRNGKeyArray,
    *,
    copies: int = DEFAULT_COPIES,
    callback: Callback | None = None,
) -> Result:
    """`learner.run` for an environment from `from_gymnasium`. `key` also seeds the simulator.

    Each episode gets a seed for `reset`, so a result depends on neither `copies` nor
    `subprocesses`, unless the environment draws from a global generator. `steps` budgets whole
    episodes, while `result.env_steps` counts calls of the environment's `step`.

    Args:
        learner: Any learner that was built on that environment.
        key: A JAX random key.
        copies: The most episodes that run side by side, and share the JAX call of each step. The
            actor-critic has one copy for each stream instead.
        callback: Called after each round with a dictionary of the figures that it has.

    Examples:
        >>> lake = jaxpoac.from_gymnasium("FrozenLake-v1", horizon=6)
        >>> result = jaxpoac.run_gymnasium(jaxpoac.ucbvi(lake, steps=2000), jax.random.key(0))
        >>> jaxpoac.Status(int(result.status)).label
        'ok'
    """
    check_callback(callback)
    with contextlib.closing(stepped_run(learner, key, copies)) as run:
        state = run.first
        for index in range(learner.rounds):
            state, info = run.step(state)
            if callback is not None:
                callback(round_record(index, info))
    return learner.result(state)


def stepped_run(learner: Any, key: PRNGKeyArray, copies: int = DEFAULT_COPIES) -> Any:
    if not isinstance(learner.env, GymnasiumEnv):
        raise InputError("This learner's environment must come from jaxpoac.from_gymnasium.")
    whole_episodes = isinstance(learner, Learner)
    return SteppedRun(learner, key, copies) if whole_episodes else SteppedStreams(learner, key)


class SteppedRun:
    """`learner.step` for Gymnasium. A round depends on the key and its state alone."""

    def __init__(self, learner: Any, key: PRNGKeyArray, copies: int = DEFAULT_COPIES) -> None:
        for_learner, self._key = jax.random.split(key)
        self.learner, self.first = learner, learner.init(for_learner)
        episodes = learner.ask(self.first).episodes
        self._copies = Copies(learner.env, min(check_count("copies", copies), episodes))

    def step(self, state: LearnerState) -> tuple[LearnerState, Any]:
        return self.tell(state, self.collect(state))

    def collect(self, state: LearnerState) -> HostEpisodes:
        request = self.learner.ask(state)
        player = Player(request.memory, jax.tree_util.Partial(type(request).act, request))
        key = jax.random.fold_in(self._key, state.round)
        return play_episodes(self._copies, player, np.asarray(request.length), request.steps, key)

    def tell(self, state: LearnerState, played: HostEpisodes) -> tuple[LearnerState, Any]:
        return self.learner.tell(state, **played._asdict())

    def close(self) -> None:
        self._copies.close()

"""A whole run on a Gymnasium environment, through ask and tell."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxpoac.envs.gymnasium import Copies, GymnasiumEnv
from jaxpoac.errors import InputError, check_count
from jaxpoac.learn.asking import Request
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result


def run_gymnasium(learner: Learner, key: PRNGKeyArray, *, copies: int = 256) -> Result:
    """`learner.run` for an environment from `from_gymnasium`. `key` also seeds the simulator.

    Up to `copies` episodes run side by side, and share one JAX call per step.
    """
    if not isinstance(learner.env, GymnasiumEnv):
        raise InputError("This learner's environment must come from jaxpoac.from_gymnasium.")
    for_learner, for_simulator = jax.random.split(key)
    state = learner.init(for_learner)
    episodes = learner.ask(state).episodes
    copies = min(check_count("copies", copies), episodes)
    groups = np.array_split(np.arange(episodes, dtype=np.int32), -(-episodes // copies))
    seeds = jax.random.bits(for_simulator, (len(groups[0]),), jnp.uint32).tolist()
    with contextlib.closing(Copies(learner.env, seeds)) as simulator:
        for _ in range(learner.rounds):
            request, before = learner.ask(state), simulator.steps
            parts = [_play(simulator, request, group) for group in groups]
            arrays = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
            state, _ = learner.tell(state, *arrays, env_steps=simulator.steps - before)
    return learner.result(state)


def _play(
    simulator: Copies, request: Request, group: Int[np.ndarray, " N"]
) -> tuple[np.ndarray, ...]:
    lengths = np.asarray(request.length)[group]
    observations, actions, rewards = [simulator.reset(len(group))], [], []
    window = request.windows.first(observations[0])
    # Ended episodes go on acting: an action never taken there would look worth exploring.
    action = request.act(0, window, group)
    for step in range(request.steps):
        actions.append(np.asarray(action))
        observation, reward = simulator.step(actions[-1], step < lengths)
        observations.append(observation)
        rewards.append(reward)
        if step + 1 < request.steps:
            window, action = _react(request, step + 1, window, action, observation, group)
    return np.stack(observations), np.stack(actions), np.stack(rewards)


@jax.jit
def _react(
    request: Request, step: int, window: Any, action: Array, observation: Array, group: Array
) -> tuple[Any, Array]:
    window = request.windows.advance(window, action, observation)
    return window, request.act(step, window, group)

"""A whole run on a Gymnasium environment, through ask and tell."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxpoac.core.env import Outcome
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.envs.gymnasium import Copies, GymnasiumEnv
from jaxpoac.learn.asking import Request
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result
from jaxpoac.memory.rollout import Position, rollout


def run_gymnasium(learner: Learner, key: PRNGKeyArray, *, copies: int = 256) -> Result:
    """`learner.run` for an environment from `from_gymnasium`. `key` also seeds the simulator.

    Up to `copies` episodes run side by side, and share the JAX calls of each step.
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
            request = learner.ask(state)
            parts = [_play(simulator, request, group) for group in groups]
            played = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=1), *parts)
            state, _ = learner.tell(
                state,
                played.observation,
                played.action,
                played.reward,
                terminated=(played.ended & ~played.truncated)[1:],
                truncated=played.truncated[1:],
            )
    return learner.result(state)


def _play(simulator: Copies, request: Request, group: Int[np.ndarray, " N"]) -> Trajectory:
    lengths = np.asarray(request.length)[group]

    def act(step: Array, position: Position) -> Array:
        return request.act(step, position.carry, group)

    def play(step: Array, _: None, position: Position, action: Array) -> tuple[None, Outcome]:
        wanted = (step < lengths) & ~np.asarray(position.ended)
        return None, simulator.step(np.asarray(action), wanted)

    start = None, simulator.reset(len(group))
    return rollout(request.memory, act, play, start, request.steps, True, _python_scan)


def _python_scan(body: Callable[..., Any], carry: Any, inputs: Array) -> tuple[Any, Any]:
    rows = []
    for value in np.asarray(inputs):
        carry, row = body(carry, value)
        rows.append(row)
    return carry, jax.tree.map(lambda *leaves: np.stack(leaves), *rows)

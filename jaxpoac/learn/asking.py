"""The two halves of ask and tell: a round's request, and the episodes that answer it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Shaped

from jaxpoac.core.env import Env, Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass, select_rows, static, take
from jaxpoac.core.spaces import Box, Discrete, Space
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.episodes import RoundPlan, choose, round_keys
from jaxpoac.learn.probes.base import Probe
from jaxpoac.memory.base import Memory
from jaxpoac.memory.rollout import Position, rollout


@pytree_dataclass
class Request:
    """The episodes that a round needs: episode i is wanted for its first `length[i]` steps."""

    plan: RoundPlan
    probe: Probe
    steps: int = static()
    """No length is greater."""

    @property
    def episodes(self) -> int:
        return len(self.length)

    @property
    def length(self) -> Int[Array, " N"]:
        return self.plan.length

    @property
    def memory(self) -> Memory:
        return self.plan.policy.memory

    windows = memory

    @jax.jit
    def act(
        self, step: Int[ArrayLike, ""], window: Any, episode: Int[ArrayLike, "..."] | None = None
    ) -> Array:
        """The actions of all episodes at `step`, or of those numbered `episode`: one or a batch."""
        if episode is None:
            _check_window_count(window, self.episodes)
            step = jnp.asarray(step, jnp.int32)
            keys = round_keys(self.plan, self.steps)[1][step]
            return choose(self.probe, self.plan, keys, step, window)
        if jnp.ndim(episode) == 0:
            batch = jax.tree.map(lambda leaf: leaf[None], (window, episode))
            return self.act(step, *batch)[0]
        numbers = jnp.asarray(episode, jnp.int32)
        _check_window_count(window, len(numbers))
        # A probe may read an episode's place in the round, so copies stand in for the others.
        rows = jnp.arange(self.episodes, dtype=jnp.int32)
        rows = (rows % len(numbers)).at[numbers].set(rows[: len(numbers)])
        return self.act(step, take(window, rows))[numbers]


def _check_window_count(window: Any, episodes: int) -> None:
    if (shape := jax.tree.leaves(window)[0].shape)[:1] != (episodes,):
        raise InputError(
            f"window has shape {shape}, but needs one row for each of {episodes} episodes. "
            "To act in fewer, give their numbers as episode=."
        )


def told_episodes(
    env: Env, request: Request, observations: Any, actions: Any, rewards: Any, **flags: Any
) -> Trajectory:
    """The arrays of `tell`, checked and then recorded as `play` would have recorded them."""
    axes = {"steps": request.steps, "episodes": request.episodes}
    observations = env.observation_space.check(
        "observations", observations, {"steps + 1": request.steps + 1, "episodes": request.episodes}
    )
    actions = env.action_space.check("actions", actions, axes)
    rewards = Box(()).check("rewards", rewards, axes)
    for field, given in flags.items():
        if given is not None and not env.can_end:
            raise InputError(
                f"{field} does not apply: this learner's environment has episodes of one length. "
                "Build the learner on jaxpoac.outside_env(..., can_end=True)."
            )
        given = np.zeros(rewards.shape, bool) if given is None else given
        flags[field] = Discrete(2).check(field, given, axes) != 0
    later = Outcome(take(observations, slice(1, None)), rewards, **flags)
    episodes = _replay(request, take(observations, 0), actions, later, env.can_end)
    _check_actions(episodes.action, env.action_space)
    return episodes


def _check_actions(actions: Shaped[Array, "L N ..."], space: Space) -> None:
    """Faulty observations and rewards get a status, but a faulty action is the caller's slip."""
    valid = space.contains(actions)
    if not isinstance(valid, jax.core.Tracer) and not valid.all():
        index = np.argwhere(~valid)[0].tolist()
        wanted = "finite" if space.count is None else f"from 0 to {space.count - 1}"
        raise InputError(f"actions{index} is {actions[tuple(index)]}; actions must be {wanted}.")


@jax.jit(static_argnums=4)
def _replay(
    request: Request, first: Any, actions: Array, outcomes: Outcome, can_end: bool
) -> Trajectory:
    """A rollout that reads its steps from the arrays, with zeros for the caller's padding."""
    told = actions, outcomes
    wanted = request.plan.wanted(request.steps)
    actions, outcomes = select_rows(wanted, told, jax.tree.map(jnp.zeros_like, told))

    def act(step: Int[Array, ""], position: Position) -> Array:
        if not can_end:
            return actions[step]
        return select_rows(position.ended, request.act(step, position.carry), actions[step])

    def play(step: Int[Array, ""], *_: Any) -> tuple[None, Outcome]:
        return None, take(outcomes, step)

    return rollout(request.memory, act, play, (None, first), request.steps, can_end)

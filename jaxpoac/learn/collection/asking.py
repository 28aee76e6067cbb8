"""The two halves of ask and tell: a round's request, and the episodes that answer it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int

from jaxpoac.core.env import Env, Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.masks import choices
from jaxpoac.core.pytrees import pytree_dataclass, select_rows, static, take
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.collection.episodes import RoundPlan, choose, round_keys
from jaxpoac.learn.collection.probes import Probe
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
            return take(self.act(step, *batch), 0)
        numbers = jnp.asarray(episode, jnp.int32)
        _check_window_count(window, len(numbers))
        # A probe may read an episode's place in the round, so copies stand in for the others.
        rows = jnp.arange(self.episodes, dtype=jnp.int32)
        rows = (rows % len(numbers)).at[numbers].set(rows[: len(numbers)])
        return take(self.act(step, take(window, rows)), numbers)


def _check_window_count(window: Any, episodes: int) -> None:
    if (shape := jax.tree.leaves(window)[0].shape)[:1] != (episodes,):
        raise InputError(
            f"window has shape {shape}, but needs one row for each of {episodes} episodes. "
            "To act in fewer, give their numbers as episode=."
        )


def told_episodes(
    env: Env, request: Request, observations: Any, actions: Any, rewards: Any, **flags: Any
) -> tuple[Trajectory, Bool[Array, "L N"]]:
    """The arrays of `tell` as `play` would have recorded them, and which actions were allowed."""
    axes = {"steps": request.steps, "episodes": request.episodes}
    rows = {"steps + 1": request.steps + 1, "episodes": request.episodes}
    observations = env.observation_space.check("observations", observations, rows)
    told, actions = actions, env.action_space.check("actions", actions, axes)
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
    blanks = env.action_space.blank(), env.observation_space.blank()
    episodes = _replay(request, take(observations, 0), actions, later, blanks, env.can_end)
    return episodes, _allowed(env, episodes, request.plan, told)


def _allowed(env: Env, episodes: Trajectory, plan: RoundPlan, told: Any) -> Bool[Array, "L N"]:
    """Outside `jit` a faulty action is refused. It is the caller's slip, not the simulator's."""
    space, actions = env.action_space, episodes.action

    def require(valid: Bool[Array, "L N"], wanted: str) -> Bool[Array, "L N"]:
        if not isinstance(valid, jax.core.Tracer) and not valid.all():
            step, episode = np.argwhere(~valid)[0].tolist()
            # What was told may lie outside int32.
            plain = isinstance(space, Discrete)
            given = np.asarray(told)[step, episode] if plain else take(take(actions, step), episode)
            raise InputError(f"actions{[step, episode]} is {given}; actions must be {wanted}.")
        return valid

    counted = f"from 0 to {space.n - 1}" if isinstance(space, Discrete) else "in their space"
    allowed = require(space.contains_finite(actions), "finite" if space.count is None else counted)
    if (legal := choices(env.observation_space, episodes.observation)) is not None:
        taken = jnp.take_along_axis(legal[:-1], space.index(actions)[..., None], axis=-1)[..., 0]
        unused = ~(episodes.live & plan.wanted(len(taken)))
        allowed &= require(taken | unused, "allowed by the action mask")
    return allowed


@jax.jit(static_argnums=5)
def _replay(
    request: Request,
    first: Any,
    actions: Any,
    outcomes: Outcome,
    blanks: tuple[Any, Any],
    can_end: bool,
) -> Trajectory:
    """A rollout that reads its steps from the arrays, with `blanks` for the caller's padding."""
    told = actions, outcomes
    padding = blanks[0], Outcome._make((blanks[1], 0, False, False))
    padding = jax.tree.map(jnp.full_like, told, padding)
    actions, outcomes = select_rows(request.plan.wanted(request.steps), told, padding)

    def act(step: Int[Array, ""], position: Position) -> Any:
        if not can_end:
            return take(actions, step)
        return select_rows(position.ended, request.act(step, position.carry), take(actions, step))

    def play(step: Int[Array, ""], *_: Any) -> tuple[None, Outcome]:
        return None, take(outcomes, step)

    return rollout(request.memory, act, play, (None, first), request.steps, can_end)

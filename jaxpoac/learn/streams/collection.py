"""Streams: rows of episodes played back to back, which carry on from round to round."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from jaxpoac.core.env import Env, Outcome
from jaxpoac.core.pytrees import pytree_dataclass, select, select_rows, static, take
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.memory.readings import Reading
from jaxpoac.policies.networks import NetworkPolicy

_RESETS_PER_STREAM = 2


class Cursor(NamedTuple):
    """Where the streams stand: what each policy last saw, and what it did."""

    carry: Reading
    action: Any
    time: Int[Array, " N"]
    """The step of its episode at which each stream acted."""


@pytree_dataclass
class StreamRequest:
    """A round's work: stream i is wanted for `length[i]` steps, which is all of them or none."""

    key: PRNGKeyArray
    policy: NetworkPolicy
    cursor: Cursor
    ended: Bool[Array, " N"]
    """Which streams begin the round with a new episode."""
    restart: Bool[Array, ""]
    """Whether every simulator must be reset before the round."""
    length: Int[Array, " N"]
    cuts: Bool[Array, "L N"]
    """The steps after which an episode is dropped at random."""
    measures: Bool[Array, ""]
    """Whether the episodes must be independent of each other."""
    reach: int = static()

    @property
    def steps(self) -> int:
        return len(self.cuts)

    @property
    def streams(self) -> int:
        return len(self.length)

    @jax.jit
    def act(
        self,
        step: Int[ArrayLike, ""],
        cursor: Cursor,
        observation: Any,
        ended: Bool[ArrayLike, " N"],
    ) -> tuple[Cursor, Any, Bool[Array, " N"]]:
        """The next cursor, the actions, and which episodes must stop once they have been taken.

        Where `ended` is set, `observation` is the first of a new episode.
        """
        cursor = self.see(cursor, observation, ended)
        action = self.policy.act(jax.random.fold_in(self.key, step), step, cursor.carry)
        return cursor._replace(action=action), action, self.stops(step, cursor)

    def see(self, cursor: Cursor, observation: Any, ended: Any) -> Cursor:
        memory, ended = self.policy.memory, jnp.asarray(ended, bool)
        going_on = memory.advance(cursor.carry, cursor.action, observation)
        carry = select_rows(ended, memory.first(observation), going_on)
        return Cursor(carry, cursor.action, jnp.where(ended, 0, cursor.time + 1))

    def stops(self, step: Int[ArrayLike, ""], cursor: Cursor) -> Bool[Array, " N"]:
        return (cursor.time + 1 >= self.reach) | self.cuts[step]


class Stretch(NamedTuple):
    """A round of every stream. In `steps`, the row after an end is the next episode's first."""

    steps: Trajectory
    time: Int[Array, "L N"]
    cursor: Cursor


def play_streams(
    env: Env, request: StreamRequest, simulators: tuple[Any, Any]
) -> tuple[Any, Stretch]:
    """`simulators` holds the states and their observations, before the round and then after."""
    count, keys = (
        request.streams,
        jax.random.split(jax.random.fold_in(request.key, request.steps), 3),
    )
    # Resets can cost far more than steps, so a learning round draws from a pool of them.
    pool = _like(simulators, env.reset_batch(keys[0], _RESETS_PER_STREAM * count))

    def starts(key: PRNGKeyArray) -> Any:
        def drawn() -> Any:
            return take(pool, jax.random.randint(key, (count,), 0, _RESETS_PER_STREAM * count))

        def fresh() -> Any:
            return _like(simulators, env.reset_batch(key, count))

        return jax.lax.cond(request.measures, fresh, drawn)

    def move(step: Array, states: Any, cursor: Cursor, observation: Any, ended: Array) -> tuple:
        cursor, action, stop = request.act(step, cursor, observation, ended)
        states, outcome = env.play_batch(jax.random.fold_in(keys[2], step), states, action)
        over = stop | outcome.terminated | outcome.truncated
        states, observation = select_rows(
            over, starts(jax.random.fold_in(keys[1], step)), (states, outcome.observation)
        )
        return states, cursor, outcome._replace(observation=observation)

    return _record(request, move, *select(request.restart, take(pool, slice(count)), simulators))


def replay_streams(request: StreamRequest, first: Any, actions: Any, outcomes: Outcome) -> Stretch:
    def move(step: Array, _: None, cursor: Cursor, observation: Any, ended: Array) -> tuple:
        cursor = request.see(cursor, observation, ended)._replace(action=take(actions, step))
        return None, cursor, take(outcomes, step)

    return _record(request, move, None, first)[1]


def _record(
    request: StreamRequest, move: Callable[..., tuple], states: Any, first: Any
) -> tuple[Any, Stretch]:
    def advance(now: tuple, step: Int[Array, ""]) -> tuple[tuple, tuple]:
        states, cursor, outcome = move(step, *now)
        ended = request.stops(step, cursor) | outcome.terminated | outcome.truncated
        row = _shown(cursor), cursor.action, cursor.time, outcome, ended
        return (states, cursor, outcome.observation, ended), row

    start = states, request.cursor, first, request.ended
    last, rows = jax.lax.scan(advance, start, jnp.arange(request.steps, dtype=jnp.int32))
    (states, cursor, observation, ended), (seen, action, time, outcome, ends) = last, rows

    def joined(head: Any, tail: Any) -> Any:
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), head, tail)

    steps = Trajectory(
        joined(take(first, None), outcome.observation),
        joined(seen, take(_shown(request.see(cursor, observation, ended)), None)),
        action,
        outcome.reward,
        joined(request.ended[None], ends),
        joined(request.ended[None], ends & ~outcome.terminated),
    )
    return (states, observation), Stretch(steps, time, cursor)


def _shown(cursor: Cursor) -> Reading:
    return cursor.carry._replace(kept=None, hidden=None)


def _like(like: Any, tree: Any) -> Any:
    return jax.tree.map(lambda model, leaf: leaf.astype(model.dtype), like, tree)

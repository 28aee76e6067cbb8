"""The one rollout: episodes side by side, each seen through a memory."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.env import Outcome, State
from jaxpoac.core.pytrees import select_rows
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.memory.base import Carry, Memory


class Position(NamedTuple):
    """Where N episodes stand between two steps: one row of their `Trajectory`."""

    observation: Any
    carry: Carry
    ended: Bool[Array, " N"]
    truncated: Bool[Array, " N"]


def rollout(
    memory: Memory,
    act: Callable[[Int[Array, ""], Position], Array],
    play: Callable[[Int[Array, ""], State, Position, Array], tuple[State, Outcome]],
    start: tuple[State, Any],
    steps: int,
    can_end: bool,
) -> Trajectory:
    """Alternate `act` and `play`, which are both given the step's number first.

    `start` holds the first states and observations.
    """
    states, observation = start
    never = jnp.zeros(len(jax.tree.leaves(observation)[0]), bool)
    first = Position(observation, jax.vmap(memory.first)(observation), never, never)

    def advance(now: tuple[State, Position], step: Int[Array, ""]) -> tuple[Any, Any]:
        states, position = now
        action = act(step, position)
        states, outcome = play(step, states, position, action)
        position, reward = move(memory, position, action, outcome, can_end)
        return (states, position), (position, action, reward)

    numbers = jnp.arange(steps, dtype=jnp.int32)
    _, (later, action, reward) = jax.lax.scan(advance, (states, first), numbers)
    rows = jax.tree.map(lambda head, tail: jnp.concatenate([head[None], tail]), first, later)
    # As constants, the flags cost the searches nothing.
    flags = rows[2:] if can_end else [jnp.zeros_like(rows.ended)] * 2
    return Trajectory(rows.observation, rows.carry, action, reward, *flags)


@jax.jit(static_argnums=4, inline=True)
def move(
    memory: Memory, position: Position, action: Array, outcome: Outcome, can_end: bool
) -> tuple[Position, Float[Array, " N"]]:
    """The next position, and the reward. An episode that has ended stays put, and earns zero."""
    observation, reward, terminated, truncated = outcome
    chex.assert_equal_shape([position.ended, reward, terminated, truncated])
    if can_end:
        over = position.ended
        observation = select_rows(over, position.observation, observation)
        reward = jnp.where(over, 0, reward)
        position = position._replace(
            ended=over | terminated | truncated,
            truncated=jnp.where(over, position.truncated, truncated & ~terminated),
        )
    carry = jax.vmap(memory.advance)(position.carry, action, observation)
    return position._replace(observation=observation, carry=carry), reward


def host_rollout(
    memory: Memory,
    act: jax.tree_util.Partial,
    play: Callable[[Any, Bool[np.ndarray, " N"]], Outcome],
    first: Any,
    lengths: Int[np.ndarray, " N"],
) -> Iterator[tuple[Any, Any, Bool[np.ndarray, " N"]]]:
    """`rollout` on simulators outside JAX, with one JAX call, `act(step, carry)`, for each step.

    It yields the actions, the `Outcome` and which episodes were live, until each has ended or has
    reached its length.
    """
    step, live, observation, before = 0, lengths > 0, first, None
    while live.any():
        before = _host_step(memory, act, np.int32(step), before, observation)
        action = jax.tree.map(np.asarray, before[1])
        outcome: Any = play(action, live)
        yield action, outcome, live
        step, observation = step + 1, outcome.observation
        live = live & ~(outcome.terminated | outcome.truncated) & (step < lengths)


@jax.jit
def _host_step(
    memory: Memory, act: Any, step: Int[Array, ""], before: Any, observation: Any
) -> tuple[Carry, Any]:
    """The carry and the action, from those of the step `before`, if there was one."""
    see: Any = memory.first if before is None else memory.advance
    carry = jax.vmap(see)(*(before or ()), observation)
    return carry, act(step, carry)

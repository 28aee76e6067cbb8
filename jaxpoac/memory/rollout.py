"""The one rollout: episodes side by side, each seen through a memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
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
    scan: Callable[..., Any] = jax.lax.scan,
) -> Trajectory:
    """Alternate `act` and `play`, which are both given the step's number first.

    `start` holds the first states and observations. A simulator outside JAX passes a `scan` that
    loops in Python.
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

    _, (later, action, reward) = scan(advance, (states, first), jnp.arange(steps, dtype=jnp.int32))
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

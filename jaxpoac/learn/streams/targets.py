"""Advantages and value targets, in a unit of reward that the task's own scale cannot change."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.trajectories import Trajectory
from jaxpoac.policies.networks import GREEDY, ROLES

_TRACE = 0.7
_SLOWEST = 0.02
_NOISE_FLOOR = 0.1
"""Added to the advantages' deviation, so that noise is not blown up where nothing is learned."""
_DISTANT = 0.2
"""Where the horizon is discounted below this, time limits are learned through as if absent."""


class RewardScale(NamedTuple):
    running: Float[Array, " N"]
    """Each stream's fading sum of its episode's rewards."""
    typical: Float[Array, ""]
    """The root mean square of those sums."""
    largest: Float[Array, ""]

    @classmethod
    def blank(cls, streams: int) -> "RewardScale":
        return cls(jnp.zeros(streams, jnp.float32), jnp.float32(0), jnp.float32(0))

    def after(self, steps: Trajectory, discount: Float[Array, ""], share: Array) -> "RewardScale":
        def add(running: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            return (jnp.where(step[0], 0, discount * running) + step[1],) * 2

        running, sums = jax.lax.scan(add, self.running, (steps.ended[:-1], steps.reward))
        largest, share = (
            jnp.maximum(self.largest, jnp.abs(steps.reward).max()),
            share.clip(_SLOWEST),
        )
        # Dividing first keeps the squares of very large or very small rewards within float32.
        unit = jnp.where(largest > 0, largest, 1)
        square = (1 - share) * (self.typical / unit) ** 2 + share * ((sums / unit) ** 2).mean()
        return RewardScale(running, unit * jnp.sqrt(square), largest)


class Targets(NamedTuple):
    advantage: Float[Array, "L N"]
    value: Float[Array, "L N"]
    """Both are of the role that acted."""
    best_return: Float[Array, "L N"]
    """The task's return, handing over to the greedy policy wherever that promises more."""
    reward: Float[Array, "L N"]


def targets(
    steps: Trajectory,
    cuts: Bool[Array, "L N"],
    role: Int[Array, "L N"],
    values: Float[Array, "L+1 N 3"],
    bonuses: Float[Array, "L N 3"],
    scale: RewardScale,
    discount: Float[Array, ""],
    horizon: int,
) -> Targets:
    largest = jnp.where(scale.largest > 0, scale.largest, 1)
    reward = steps.reward / jnp.maximum(scale.typical, 0.3 * largest)
    ends, limited = steps.ended[1:], steps.truncated[1:]
    # A last observation is not recorded, so the value before it stands in.
    stand_in = jnp.where((limited & (discount**horizon < _DISTANT))[..., None], values[:-1], 0)
    later = jnp.where(ends[..., None], stand_in, values[1:])
    errors = (
        reward[..., None] * jnp.float32([[[1, 1, 0]]]) + bonuses + discount * later - values[:-1]
    )
    # A step that was cut at random teaches nothing, and those before it lean on its value.
    dropped = cuts & limited
    errors = jnp.where(dropped[..., None], 0, errors)

    def back_up(after: tuple[Array, Array], step: tuple) -> tuple[tuple, tuple]:
        (advantage, best), (error, end, dropped, reward, now, later) = after, step
        advantage = error + jnp.where(end[:, None], 0, discount * _TRACE * advantage)
        best = reward + discount * jnp.where(end, later, jnp.maximum(later, best))
        return ((advantage, jnp.where(dropped, now, best)),) * 2

    last = jnp.zeros_like(values[-1]), values[-1, :, GREEDY]
    rows = errors, ends, dropped, reward, values[:-1, :, GREEDY], later[..., GREEDY]
    _, (advantages, best) = jax.lax.scan(back_up, last, rows, reverse=True)

    own = jax.nn.one_hot(role, len(ROLES), dtype=bool)
    mean, deviation = (
        moment(advantages, (0, 1), where=own, keepdims=True) for moment in (jnp.mean, jnp.std)
    )
    return Targets(
        ((advantages - mean) / (deviation + _NOISE_FLOOR)).sum(axis=-1, where=own),
        (advantages + values[:-1]).sum(axis=-1, where=own),
        best,
        steps.reward / largest,
    )

"""The one record of experience, whoever produced it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxpoac.core.devices import FUSED_STEPS, scan_steps


class Transitions(NamedTuple):
    """Samples of one step.

    Attributes:
        window: Each sample's window, by number or as features.
        action: The action taken there.
        reward: Its reward.
        next_window: The window that followed.

    Examples:
        >>> window, action = np.array([0, 1]), np.array([0, 1])
        >>> batch = jaxpoac.Transitions(window, action, np.ones(2), window)
        >>> batch.reward.shape
        (2,)
    """

    window: Shaped[Array, "m ..."]
    action: Shaped[Array, "m ..."]
    reward: Float[Array, " m"]
    next_window: Shaped[Array, "m ..."]


class Samples(NamedTuple):
    """`Transitions` of each step, on a leading axis, with the episodes' endings."""

    window: Shaped[Array, "H m ..."]
    action: Shaped[Array, "H m ..."]
    reward: Float[Array, "H m"]
    next_window: Shaped[Array, "H m ..."]
    live: Bool[Array, "H m"]
    """False where the episode had ended before this step."""
    continues: Bool[Array, "H m"]
    """False where it has ended after it."""
    legal: Bool[Array, "H m A"] | None = None


class Trajectory(NamedTuple):
    """N episodes side by side, with the step along the first axis.

    After its end, an episode repeats its last observation and earns nothing. Its actions are
    still drawn, so that a probe's have the same law in every episode. A `Rollout` has no wait: its
    row after an end is the first of the next episode.
    """

    observation: Any
    """`[L+1,N,...]`"""
    carry: Any
    """`[L+1,N,...]`: what the policy's memory held on seeing each observation."""
    action: Shaped[Array, "L N ..."]
    reward: Float[Array, "L N"]
    ended: Bool[Array, "L+1 N"]
    """Whether the episode was over by the time of each observation."""
    truncated: Bool[Array, "L+1 N"]
    """Whether it was over by a time limit alone."""
    legal: Bool[Array, "L+1 N A"] | None = None
    """The actions on offer, as a search is shown them. None without a mask."""

    @property
    def live(self) -> Bool[Array, "L N"]:
        """Which steps were really taken."""
        return ~self.ended[:-1]

    def samples(self) -> Samples:
        carry, going = self.carry, ~self.ended
        steps = carry[:-1], self.action, self.reward, carry[1:], going[:-1], going[1:]
        return Samples(*steps, None if self.legal is None else self.legal[:-1])

    def returns(self, discount: Float[Array, ""], horizon: int) -> Float[Array, " N"]:
        return (discounts(discount, horizon)[:, None] * self.reward[:horizon]).sum(axis=0)


def discounts(discount: Float[Array, ""], horizon: int) -> Float[Array, " H"]:
    return jnp.asarray(discount, jnp.float32) ** jnp.arange(horizon, dtype=jnp.float32)


def discounted_steps(discount: Float[Array, ""], steps: Int[Array, "..."]) -> Float[Array, "..."]:
    """The sum of `discount**h` over `h < steps`."""
    count, rate = steps.astype(jnp.float32), jnp.log(jnp.maximum(discount, 1e-30))
    return jnp.where(rate < 0, jnp.expm1(rate * count) / jnp.expm1(rate), count)


def discounted_tails(reward: Float[Array, "H ..."], discount: Float[Array, ""]) -> Array:
    """The discounted sum from each step on."""

    def joined(later: tuple, earlier: tuple) -> tuple:
        return later[0] * earlier[0], earlier[1] + earlier[0] * later[1]

    steps = jnp.full_like(reward, discount), reward
    return jax.lax.associative_scan(joined, steps, reverse=True)[1]


def episode_sums(
    earned: Float[Array, "N *K"],
    begins: Bool[Array, "L N *#K"],
    reward: Float[Array, "L N *K"],
    decay: Float[Array, "*#K"] | float = 1.0,
) -> tuple[Float[Array, "N *K"], Float[Array, "L N *K"]]:
    """`sum = decay·sum + reward` within each episode, on from `earned`: at the end, and by step."""

    def add(earned: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        return (jnp.where(step[0], 0, decay * earned) + step[1],) * 2

    return scan_steps(add, earned, (begins, reward), turn=FUSED_STEPS)

"""A baseline for the reward of each step of an episode, which changes no policy's rank.

Where an episode ends early, the baselines of the steps that it had left are taken from its last
reward. Every return then falls by the same sum: shaping by a potential (Ng et al., 1999).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.trajectories import discounted_steps, discounted_tails

MOST_STEPS = 1024
"""Later steps share the usual baseline."""


class Baseline(NamedTuple):
    samples: Float[Array, "T M"]
    """The latest reward of each step, in each sampled environment, or NaN."""
    levels: Float[Array, " T"]
    """NaN until half of a step's samples are known."""
    usual: Float[Array, ""]
    """The median of the levels, which stands in for those that are missing."""
    longest: Int[Array, ""]
    """Of the episodes."""

    @classmethod
    def blank(cls, reach: int, samples: int) -> "Baseline":
        unknown = jnp.full((min(reach, MOST_STEPS), samples), jnp.nan, jnp.float32)
        return cls(unknown, unknown[:, 0], jnp.float32(0), jnp.int32(0))

    def after(
        self,
        reward: Float[Array, "L M"],
        time: Int[Array, "L M"],
        ends: Bool[Array, "L M"],
        idle: Bool[Array, "L M"],
        longest: Int[Array, ""],
        rate: Float[Array, ""],
    ) -> "Baseline":
        """A level drifts to its samples' median, and jumps to stay among them.

        What is paid for ending early says nothing of the episodes that go on, and is no sample.
        """
        count, longest = self.samples.shape[1], jnp.maximum(self.longest, longest)
        step = jnp.where(idle | (ends & (time + 1 < longest)), MOST_STEPS, time)
        rows, envs = jnp.indices((len(time), count), jnp.int32, sparse=True)
        latest = jnp.full(self.samples.shape, -1, jnp.int32)
        latest = latest.at[step, envs].max(rows, mode="drop")
        samples = jnp.where(latest >= 0, reward[latest, envs], self.samples)

        low, median, high = _quantiles(samples, (1 / count, 1 / 2, 1 - 1 / count)).T
        levels = (self.levels + rate * (median - self.levels)).clip(low, high)
        known = 2 * jnp.isfinite(samples).sum(axis=1, dtype=jnp.int32) >= count
        levels = jnp.where(jnp.isnan(levels) & known, median, levels)
        usual = jnp.nan_to_num(_quantiles(levels[None], (1 / 2,))[0, 0])
        return Baseline(samples, levels, usual, longest)

    def centred(
        self,
        reward: Float[Array, "L N"],
        time: Int[Array, "L N"],
        ends: Bool[Array, "L N"],
        discount: Float[Array, ""],
    ) -> Float[Array, "L N"]:
        count = len(self.levels)
        levels = jnp.append(jnp.where(jnp.isnan(self.levels), self.usual, self.levels), self.usual)
        reached = jnp.arange(count + 1, dtype=jnp.int32) < jnp.minimum(self.longest, count)
        # What the levels in the table are worth from each step on, and then those past it.
        worth = discounted_tails(jnp.where(reached, levels, 0), discount)
        step, past = time.clip(max=count), (time + 1).clip(count)
        left = discount * worth[(time + 1).clip(max=count)]
        delay = discount ** (past - time).astype(jnp.float32)
        left += self.usual * delay * discounted_steps(discount, (self.longest - past).clip(0))
        return reward - levels[step] - jnp.where(ends, left, 0)


def _quantiles(rows: Float[Array, "T M"], shares: tuple[float, ...]) -> Float[Array, "T S"]:
    """Of each row's numbers, without its NaNs. Each is one of them, and never a blend."""
    last = jnp.isfinite(rows).sum(axis=1, keepdims=True, dtype=jnp.float32) - 1
    places = jnp.round(last * jnp.float32(shares)[None]).astype(jnp.int32).clip(0)
    return jnp.take_along_axis(jnp.sort(rows), places, axis=1)

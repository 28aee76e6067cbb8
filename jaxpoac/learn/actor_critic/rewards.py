"""Each head's rewards, in a unit that neither their scale, a shift nor a huge penalty can spoil.

A reward's *depth* is how far it lies below the largest one seen. *Outliers* are rewards that a wide
gap parts from the depths of most steps.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.octaves import LOWEST_OCTAVE, OCTAVES, in_gap, octaves_reached
from jaxpoac.core.trajectories import discounted_steps, episode_sums
from jaxpoac.learn.actor_critic.heads import Heads
from jaxpoac.learn.collection.parallel_envs import Rollout

_GAP = 3
"""In octaves. Outliers are clipped at its far side."""
_SLOWEST = 0.02
_PEAK_SHARE = 0.3


class RewardSpan(NamedTuple):
    top: Float[Array, "*K"]
    low: Float[Array, "*K"]
    """The least reward, once outliers are clipped."""
    least: Float[Array, "*K"]
    shift: Float[Array, "*K"]
    """What to subtract so that rewards lie near zero. It is zero if they already do."""

    @property
    def peak(self) -> Float[Array, "*K"]:
        """The size of tempered rewards."""
        return jnp.maximum(jnp.abs(self.top - self.shift), jnp.abs(self.low - self.shift))


class RewardScale(NamedTuple):
    """Statistics of each head's own steps, except that `top` and the lengths are of all."""

    top: Float[Array, ""]
    least: Float[Array, " K"]
    deeper: Float[Array, "K OCTAVES"]
    """The recent share of steps whose depth is at least each power of two."""
    shortest: Int[Array, ""]
    longest: Int[Array, ""]
    """Of the episodes."""
    running: Float[Array, "N K"]
    """Each environment's discounted sum of its episode's rewards."""
    typical: Float[Array, " K"]
    """The root mean square of those sums."""
    peak: Float[Array, " K"]
    """The size of the head's rewards."""

    @classmethod
    def blank(cls, envs: int, heads: int) -> "RewardScale":
        zeros = jnp.zeros(heads, jnp.float32)
        return cls(
            jnp.float32(-jnp.inf),
            zeros + jnp.inf,
            jnp.zeros((heads, OCTAVES), jnp.float32),
            jnp.int32(2**30),
            jnp.int32(0),
            jnp.zeros((envs, heads), jnp.float32),
            zeros,
            zeros,
        )

    @property
    def unit(self) -> Float[Array, " K"]:
        return jnp.where(self.peak > 0, jnp.maximum(self.typical, _PEAK_SHARE * self.peak), 1)

    @property
    def span(self) -> RewardSpan:
        top = jnp.where(self.top > -jnp.inf, self.top, 0)
        least = jnp.minimum(self.least, top)
        bulk = jnp.minimum(jax.vmap(_bulk_depth)(self.deeper), top - least)
        # What is left keeps its sign, and so still says whether to prolong an episode.
        shift = jnp.maximum(top - 1.5 * bulk, 0) + jnp.minimum(top + 0.5 * bulk, 0)
        low = jnp.maximum(least, top - 2**_GAP * bulk)
        return RewardSpan(jnp.full_like(low, top), low, least, jnp.where(bulk > 0, shift, 0))


def scaled_rewards(
    scale: RewardScale, heads: Heads, rollout: Rollout, share: Float[Array, ""]
) -> tuple[RewardScale, Float[Array, "L N K"]]:
    """The statistics with this round, which is `share` of all, and every step's reward by head.

    A shift that is taken from each step is paid back where an episode ends early, for the steps
    that the longest one had left. That leaves the best policy as it was (Ng et al., 1999).
    """
    steps, share = rollout.steps, share.clip(_SLOWEST)
    own = jax.nn.one_hot(rollout.policy.head, len(heads.share), dtype=bool)[None]
    own, ends = jnp.broadcast_to(own, (len(steps.reward), *own.shape[1:])), rollout.ends
    scale = _with_round(scale, rollout, own, share)
    span = scale.span
    # If every step costs the same, values that count the steps would drown what an action changes.
    toll = (span.least == span.top) & (span.top < 0) & ~heads.tempers
    span = span._replace(shift=jnp.where(toll, span.top, span.shift))

    def refund(steps_left: Int[Array, "... 1"]) -> Float[Array, "... K"]:
        gamma, shift = (jnp.expand_dims(x, range(steps_left.ndim - 1)) for x in rates)
        return shift * gamma * discounted_steps(gamma, steps_left.clip(0))

    rates, reward = (heads.gamma, span.shift), steps.reward[..., None]
    lost = jnp.where(ends[..., None], refund((scale.longest - 1 - rollout.time)[..., None]), 0)
    reward = jnp.where(
        heads.tempers[None, None],
        jnp.maximum(reward, span.low[None, None]) - span.shift[None, None],
        reward - span.shift[None, None] - lost,
    )
    ever = jnp.maximum(
        span.shift - span.least, jnp.abs(refund(scale.longest - scale.shortest[None]))
    )
    now = jnp.abs(reward).max(axis=(0, 1), where=own, initial=0)
    outliers = jnp.where(heads.tempers, 0, jnp.where(heads.forgets, now, ever))
    scale = _with_returns(
        scale, jnp.maximum(span.peak, outliers), reward, rollout, heads, own, share
    )
    return scale, reward / scale.unit[None, None]


def forgiving(
    rewards: Float[Array, "L N K"], span: RewardSpan, share: Float[Array, " K"]
) -> Float[Array, "L N K"]:
    """Without this `share` of each penalty. The peak is kept, so mere costs stay as they are."""
    peak = jnp.maximum(span.top - span.shift, (1 - share) * (span.shift - span.low))
    gain = jnp.where(peak > 0, span.peak / peak, 1)
    return gain[None, None] * (rewards - share[None, None] * rewards.clip(max=0))


def _with_round(
    scale: RewardScale, rollout: Rollout, own: Bool[Array, "L N K"], share: Float[Array, ""]
) -> RewardScale:
    reward, lengths = rollout.steps.reward, rollout.time + 1
    top = jnp.maximum(scale.top, reward.max())
    least = jnp.broadcast_to(reward[..., None], own.shape).min((0, 1), where=own, initial=jnp.inf)
    counts = jnp.zeros((own.shape[-1], OCTAVES + 1), jnp.int32)
    counts = counts.at[rollout.policy.head[None], octaves_reached(top - reward)].add(1)
    deeper = jax.lax.cumsum(counts, axis=1, reverse=True).astype(jnp.float32)
    # A new top deepens every earlier step by at least its rise.
    risen = octaves_reached(jnp.where(scale.top > -jnp.inf, top - scale.top, 0))
    earlier = jnp.where((jnp.arange(OCTAVES, dtype=jnp.int32) < risen)[None], 1, scale.deeper)
    change = jnp.where(deeper[:, :1] > 0, deeper[:, 1:] / deeper[:, :1] - earlier, 0)
    return scale._replace(
        top=top,
        least=jnp.minimum(scale.least, least),
        deeper=earlier + share * change,
        shortest=lengths.min(where=rollout.ends, initial=scale.shortest),
        longest=jnp.maximum(scale.longest, lengths.max()),
    )


def _with_returns(
    scale: RewardScale,
    peak: Float[Array, " K"],
    reward: Float[Array, "L N K"],
    rollout: Rollout,
    heads: Heads,
    own: Bool[Array, "L N K"],
    share: Float[Array, ""],
) -> RewardScale:
    # When a shift or an outlier is set aside, the sums that held it shrink with the peak.
    shrink = jnp.where(peak < scale.peak, peak / scale.peak, 1)
    first = scale.running * shrink[None]
    begins = rollout.steps.ended[:-1, :, None]
    running, sums = episode_sums(first, begins, jnp.where(own, reward, 0), heads.gamma[None])
    # Dividing first keeps the squares of very large or very small rewards within float32.
    size = jnp.where(peak > 0, peak, 1)
    before = (scale.typical * shrink / size) ** 2
    now = ((sums / size[None, None]) ** 2).mean(axis=(0, 1), where=own)
    square = jnp.where(own.any(axis=(0, 1)), (1 - share) * before + share * now, before)
    return scale._replace(running=running, typical=size * jnp.sqrt(square), peak=peak)


def _bulk_depth(deeper: Float[Array, " OCTAVES"]) -> Float[Array, ""]:
    """The first power of two that most depths lie under and an empty gap follows, or infinity."""
    under = deeper[0] - deeper
    parts = (deeper <= 0.5) & (under > 0.05 * deeper[0]) & (in_gap(deeper, _GAP) <= 0.01 * under)
    depth = jnp.ldexp(jnp.float32(1), parts.argmax().astype(jnp.int32) + LOWEST_OCTAVE)
    return jnp.where(parts.any(), depth, jnp.inf)

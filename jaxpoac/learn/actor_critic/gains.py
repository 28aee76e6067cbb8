"""Which heads are gaining: whose recent play earns more than their earlier play did.

"Recent" and "earlier" are shares of the rounds so far, so the budget does not enter.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.pytrees import take
from jaxpoac.core.trajectories import episode_sums
from jaxpoac.learn.actor_critic.finds import Finds
from jaxpoac.learn.actor_critic.heads import GREEDY, Heads
from jaxpoac.learn.collection.parallel_envs import Rollout
from jaxpoac.learn.selection.scores import Scores

RECENT, EARLIER = 12, 3
"""The two averages span one part in this many of the rounds so far."""
_FEWEST_ROUNDS, _FEWEST_EPISODES = 4, 16
_CONVINCING, _CERTAIN = 3.0, 5.0
"""In standard errors. A lead is looked for in every round, and never taken back."""
_LEAST_GAIN = 0.1
"""In deviations of the return."""
_LEAST_EDGE, _PLAIN_EDGE = 0.03, 0.05
_AVOIDED = 0.05
"""The greedy head's costs, as a share of the most costly head's."""
_EASING, _STEADY = 1 / 8, 0.8


class Gains(NamedTuple):
    earned: Float[Array, " N"]
    """The sum of the rewards of each environment's episode."""
    returns: Scores
    """`[2,K]`: each head's recent and earlier episodes."""
    edge: Float[Array, " 2"]
    """The recent mean and mean square of the bonus's edge."""
    judged: Bool[Array, ""]
    """Whether anything has yet shown which heads are worth their environments."""
    rewarded: Bool[Array, ""]
    """Whether a step paid the greedy head more than zero before there was a find."""
    level: Float[Array, " K"]
    """From 0 to 1: how much of the last few rounds each head has been gaining."""

    @classmethod
    def blank(cls, envs: int, heads: int) -> "Gains":
        return cls(
            jnp.zeros(envs, jnp.float32),
            Scores(*jnp.zeros((3, 2, heads), jnp.float32)),
            jnp.zeros(2, jnp.float32),
            jnp.bool_(False),
            jnp.bool_(False),
            jnp.zeros(heads, jnp.float32),
        )

    def after(
        self,
        heads: Heads,
        rollout: Rollout,
        edge: Float[Array, ""],
        prized: Bool[Array, ""],
        finds: Finds,
        index: Int[Array, ""],
    ) -> "Gains":
        """A head without rewards gains while no other does, by its bonus or to hold a find.

        `finds` are those of earlier rounds, and `prized` says whether this one had a prize.
        """
        steps, curious = rollout.steps, heads.curious
        recent, earlier = fading(RECENT, index), fading(EARLIER, index)
        own = jax.nn.one_hot(rollout.policy.head, len(curious), dtype=bool).T

        earned, sums = episode_sums(self.earned, steps.ended[:-1], steps.reward)
        fresh = Scores.of(sums, own[:, None] & steps.ended[None, 1:])
        kept, old = 1 - jnp.stack([recent, earlier])[:, None], self.returns
        faded = Scores(kept * old.episodes, old.mean, kept * old.squares)
        returns = jax.vmap(Scores.joined, (0, None))(faded, fresh)
        paid = (own[None, GREEDY] & (steps.reward > 0)).any()
        rewarded = self.rewarded | (paid & (finds.steps == 0))
        spent = ~rewarded & (finds.steps == 0) & _avoids_the_costs(take(returns, 0))
        by_reward = _improves(returns) & ~curious & ~spent

        rate = jnp.where((own & curious[:, None]).any(), recent, 0)
        edges = self.edge + rate * (jnp.stack([edge, edge**2]) - self.edge)
        error = jnp.sqrt((edges[1] - edges[0] ** 2).clip(0) * recent / 2)
        by_bonus = edges[0] > jnp.maximum(_CONVINCING * error, _LEAST_EDGE)
        # The first gains of a long search are too small to measure, so they are presumed.
        measurable = by_bonus & (edges[0] > _PLAIN_EDGE) & (returns.squares > 0).any()
        judged = self.judged | measurable | by_reward.any() | _leads(take(returns, 1), curious)
        judged |= _follows_the_state(steps.reward)
        searches = by_bonus | prized | self.lacks(heads, finds) | spent | ~judged
        gaining = jnp.where(curious, ~by_reward.any() & searches, by_reward)
        level = self.level + _EASING * (jnp.float32(gaining) - self.level)
        return Gains(earned, returns, edges, judged, rewarded, level)

    def lacks(self, heads: Heads, finds: Finds) -> Bool[Array, ""]:
        """Whether the greedy head has yet to copy a find, where it was never paid before one."""
        recent = self.returns.mean[0]
        behind = (heads.curious & (recent > recent[GREEDY])).any()
        return ~self.rewarded & (finds.steps > 0) & (finds.unfamiliar | behind)


def fading(parts: int, index: Int[Array, ""]) -> Float[Array, ""]:
    """The share of an average that round `index` replaces."""
    return parts / (index.astype(jnp.float32) + RECENT * _FEWEST_ROUNDS)


def _improves(returns: Scores) -> Bool[Array, " K"]:
    deviation = jnp.sqrt(returns.squares[1] / returns.episodes[1].clip(1))
    least = jnp.maximum(_LEAST_GAIN, _CONVINCING * jax.lax.rsqrt(returns.episodes[0].clip(1e-9)))
    return returns.mean[0] - returns.mean[1] > least * deviation


def _avoids_the_costs(returns: Scores) -> Bool[Array, ""]:
    """If nothing has ever paid, only exploring can then earn more."""
    return (returns.episodes[GREEDY] > 0) & (returns.mean[GREEDY] > _AVOIDED * returns.mean.min())


def _leads(returns: Scores, curious: Bool[Array, " K"]) -> Bool[Array, ""]:
    errors = jnp.where(returns.episodes > _FEWEST_EPISODES, returns.standard_error, jnp.inf)
    gaps = returns.mean[:, None] - returns.mean[None]
    leads = gaps > _CERTAIN * jnp.hypot(errors[:, None], errors[None])
    return (leads & ~curious[:, None] & curious[None]).any()


def _follows_the_state(reward: Float[Array, "L N"]) -> Bool[Array, ""]:
    """Whether an environment's reward is much like its last. Noise and rare prizes are not."""
    spread = reward - reward[:, :1]
    spread = spread / jnp.abs(spread).max().clip(1e-30)
    spread -= spread.mean(axis=1, keepdims=True)
    return (spread[1:] * spread[:-1]).sum() > _STEADY * (spread**2).sum()

"""Sharing the environments among the heads, by their learning progress.

A head that follows rewards makes progress while its recent episodes earn more than its earlier
ones, or than the curious head's. The spans are shares of the rounds so far, so the budget does not
enter. The curious head makes progress while it discovers something, or while no other head does.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.env import MAX_HORIZON
from jaxpoac.learn.actor_critic.constants import Constants
from jaxpoac.learn.actor_critic.heads import Heads
from jaxpoac.learn.collection.parallel_envs import Rollout
from jaxpoac.learn.selection.scores import Scores


class Progress(NamedTuple):
    returns: Scores
    """`[2,K]`: each head's recent and earlier episodes. The curious head is the last."""
    level: Float[Array, " K"]
    """From 0 to 1: in how many of the last rounds each head made progress."""

    @classmethod
    def blank(cls, heads: int) -> "Progress":
        return cls(Scores(*jnp.zeros((3, 2, heads), jnp.float32)), jnp.zeros(heads, jnp.float32))

    def after(
        self,
        rollout: Rollout,
        discovered: Bool[Array, ""],
        index: Int[Array, ""],
        constants: Constants,
    ) -> "Progress":
        own = jax.nn.one_hot(rollout.policy.head, len(self.level), dtype=bool).T
        fresh = Scores.of(
            rollout.returns, (own & ~rollout.probing[None])[:, None] & rollout.lasts[None]
        )
        rounds = constants.earlier_span * index.astype(jnp.float32) + constants.recent_span**-2
        spans = jnp.stack([constants.recent_span * rounds, rounds])[:, None]
        returns = jax.vmap(Scores.joined, (0, None))(self.returns.faded(1 - 1 / spans), fresh)

        (recent, earlier), errors = returns.mean, constants.convincing * returns.standard_error[0]
        least = constants.least_progress * jnp.sqrt(returns.squares / returns.episodes)[1]
        gains = recent - earlier > jnp.maximum(errors, least)
        leads = recent - recent[-1] > jnp.hypot(errors, errors[-1])
        made = jnp.float32((gains | leads).at[-1].set(discovered))
        return Progress(returns, self.level + constants.fading * (made - self.level))

    def leader(self, constants: Constants) -> Int[Array, ""]:
        """The optimistic head if it plainly earns more than the greedy one, and else that."""
        mean, error = self.returns.mean[0], self.returns.standard_error[0]
        return jnp.int32(mean[1] - mean[0] > constants.convincing * jnp.hypot(error[0], error[1]))

    def forgiving(self, heads: Heads) -> Heads:
        """A head without progress forgives half as much.

        Forgiving a loss invites trying. It also makes a blind bet look nearly as good as finding
        out first, and a head that settles for the bet makes no progress.
        """
        return heads._replace(forgiveness=heads.forgiveness * (1 + self.level) / 2)

    def assign(self, heads: Heads, envs: int) -> Int[Array, " N"]:
        """Each environment's head. One with a floor gets at least one, and the first is greedy."""
        idle = 1 - self.level.max(where=~heads.curious, initial=0)
        claims = heads.floor + heads.claim * jnp.maximum(
            self.level, jnp.where(heads.curious, idle, 0)
        )
        least = jnp.float32(heads.floor > 0)
        counts = least + (envs - least.sum()) * claims / claims.sum()
        middles = jnp.arange(envs, dtype=jnp.float32)[:, None] + 0.5
        return (middles >= jnp.cumsum(counts)[None, :-1]).sum(axis=1, dtype=jnp.int32)


def probed_steps(key: PRNGKeyArray, head: Int[Array, " N"], heads: Heads) -> Int[Array, " N"]:
    """The step at which each environment *probes*, by one uniform action as in PROVABLE, or -1.

    A detour pays only once the policy knows how to go on from it, which it learns from probes.
    The step is the n-th or later with chance 1/n, since an early choice has most to change.
    """
    share, places = heads.probing[head], jnp.arange(len(head), dtype=jnp.float32)
    probes = jnp.floor(share * (places + 1)) > jnp.floor(share * places)
    draws = jax.random.uniform(key, head.shape, jnp.float32, 1 / MAX_HORIZON)
    return jnp.where(probes, (1 / draws).astype(jnp.int32) - 1, -1)

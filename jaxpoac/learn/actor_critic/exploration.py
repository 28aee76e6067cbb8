"""What the explorers are paid, and how many environments each head deserves."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.actor_critic.bonuses import Bonus, BonusBatch
from jaxpoac.learn.actor_critic.coverage import Coverage, Visits
from jaxpoac.learn.actor_critic.finds import Finds, marks_of
from jaxpoac.learn.actor_critic.gains import EARLIER, Gains, fading
from jaxpoac.learn.actor_critic.heads import GREEDY, Heads
from jaxpoac.learn.collection.parallel_envs import Rollout

_MEAN_BONUS = 0.03
"""In the unit of the rewards."""
_FLOOR, _MOST_DEVIATIONS = 0.1, 10
_PRIZE, _RETRACING = 10.0, 1.0


class ExplorationState(NamedTuple):
    bonus: Any
    visits: Visits | None
    gains: Gains
    finds: Finds


@pytree_dataclass
class Exploration:
    """`bonus` is paid beside the rewards. The curious head follows `coverage`, or else `bonus`."""

    coverage: Coverage | None
    bonus: Bonus | None = static()
    horizon: int = static()

    def init(self, key: PRNGKeyArray, envs: int, heads: int) -> ExplorationState:
        return ExplorationState(
            None if self.bonus is None else jax.tree.map(jnp.asarray, self.bonus.init(key)),
            None if self.coverage is None else self.coverage.init(),
            Gains.blank(envs, heads),
            Finds.blank(envs, self.horizon),
        )

    def update(
        self,
        state: ExplorationState,
        key: PRNGKeyArray,
        heads: Heads,
        rollout: Rollout,
        batch: BonusBatch,
        index: Int[Array, ""],
        progress: Float[Array, ""],
    ) -> tuple[ExplorationState, Float[Array, "L N K"]]:
        """The next state, and what each step pays each head."""
        curious = heads.curious[rollout.policy.head][None] & ~batch.ends

        def unpaid() -> tuple[ExplorationState, Array, Array]:
            nothing = jnp.zeros((*curious.shape, len(heads.share)), jnp.float32)
            return state, nothing, jnp.float32(0)

        def paid(bonus: Any = self.bonus) -> tuple[ExplorationState, Array, Array]:
            after, reward = bonus.update(state.bonus, key, batch)
            reward = jnp.where(batch.ends, 0, reward.astype(jnp.float32))
            reward /= jnp.abs(reward).mean().clip(1e-20)
            visits, novelty, edge = state.visits, reward, jnp.float32(0)
            if self.coverage is not None and visits is not None:
                visits, novelty, edge = self.coverage.update(
                    visits, batch, curious, fading(EARLIER, index)
                )
            novelty = jnp.where(batch.ends, 0, _standardized(novelty, curious))
            pay = reward[..., None] * (_MEAN_BONUS * heads.bonus_weights(progress))[None, None]
            pay += novelty[..., None] * heads.novelty_weight[None, None]
            return state._replace(bonus=after, visits=visits), pay, edge

        # A bonus that pays no one is not computed.
        state, pay, edge = (
            unpaid() if self.bonus is None else jax.lax.cond(heads.explores(progress), paid, unpaid)
        )
        marks, greedy = marks_of(batch.next_observation), rollout.policy.head == GREEDY
        finds, prizes = state.finds.after(batch.reward, marks, batch.time, greedy)
        gains = state.gains.after(heads, rollout, edge, prizes.any(), state.finds, index)
        retraced = finds.retraced(marks, batch.time) & ~batch.ends & gains.lacks(heads, finds)
        held = _PRIZE * jnp.float32(prizes) + _RETRACING * jnp.float32(retraced)
        pay += jnp.where(heads.curious[None, None], held[..., None], 0)
        return state._replace(gains=gains, finds=finds), pay


def _standardized(bonus: Float[Array, "L N"], own: Bool[Array, "L N"]) -> Float[Array, "L N"]:
    """With a mean of zero, values stay small, and the average episode gains nothing by lasting."""
    size = own.sum(dtype=jnp.float32).clip(1)
    mean = bonus.sum(where=own) / size
    spread = jnp.sqrt(((bonus - mean) ** 2).sum(where=own) / size) + _FLOOR * jnp.abs(mean)
    scores = jnp.where(spread > 0, (bonus - mean) / spread, 0)
    return scores.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)

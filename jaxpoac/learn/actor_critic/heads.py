"""Heads: the policies that share a trunk. Each is a row of numbers, and no code of its own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpoac.learn.actor_critic.constants import Constants

GREEDY = 0
"""The first head follows the task's own reward, and is the one that the history shows."""
_NEVER = 1e6


class Heads(NamedTuple):
    """One entry for each head."""

    gamma: Float[Array, " K"]
    gae_lambda: Float[Array, " K"]
    entropy: Float[Array, " K"]
    ordinary_episodes: Any
    ordinary_steps: Any
    """A size of reward is ordinary if it is passed once in so many episodes and steps."""
    ordinary_share: Any
    """It is ordinary too if this share of the rewards that leave the baseline reach it."""
    reward_weight: Any = 1.0
    forgiveness: Any = 0.0
    """The share that it ignores of each reward below the baseline."""
    staying_pay: Any = 0.0
    """For each step that does not end its episode."""
    bonus_weight: Any = 0.0
    floor: Any = 1.0
    claim: Any = 1.0
    """On the environments: always, and in proportion to its progress."""
    probing: Any = 0.0
    """The share of its environments that probe."""
    entropy_steps: Any = _NEVER
    """The length of episode up to which `entropy` counts in full."""

    @property
    def curious(self) -> Bool[Array, " K"]:
        return self.reward_weight < 1

    def entropy_for(self, episode_length: Float[Array, ""]) -> Float[Array, " K"]:
        """The entropy's weight. At its full value, some step of a long episode always slips."""
        return self.entropy * jnp.sqrt((self.entropy_steps / episode_length).clip(max=1))

    def pay(
        self, reward: Float[Array, "L N K"], bonus: Float[Array, "L N"], ends: Bool[Array, "L N"]
    ) -> Float[Array, "L N K"]:
        """What each step is worth to each head, from its treated reward."""
        own: Heads = jax.tree.map(lambda row: row[None, None], self)
        reward = own.reward_weight * (reward - own.forgiveness * reward.clip(max=0))
        staying = jnp.where(ends[..., None], 0, own.staying_pay)
        return reward + staying + own.bonus_weight * bonus[..., None]


class Schedule(NamedTuple):
    """The heads before and after *cooling*."""

    first: Heads
    last: Heads

    def at(self, progress: Float[Array, ""], constants: Constants) -> Heads:
        """`progress` is a share of the run. The entropy's weight falls geometrically."""
        span = jnp.maximum(constants.cools_by - constants.cools_from, 1e-6)
        cooled = ((progress - constants.cools_from) / span).clip(0, 1)
        heads = jax.tree.map(lambda first, last: first + cooled * (last - first), *self)
        entropy = self.first.entropy ** (1 - cooled) * self.last.entropy**cooled
        return heads._replace(entropy=entropy)


def exploring_heads(
    discount: Any,
    gamma: Any,
    gae_lambda: Any,
    entropy_coef: Any,
    optimism: Any,
    constants: Constants,
) -> Schedule:
    """A greedy head, an optimistic one and a curious one.

    The greedy head's objective ends as the reported value. The optimistic head's is easier to
    learn, so it is returned only if its true return is better.
    """
    short = jnp.minimum(discount, constants.short_gamma) if gamma is None else gamma
    explores, cool = jnp.float32(optimism > 0), constants.last_entropy * entropy_coef
    plain = _greedy(short, gae_lambda, entropy_coef, constants)
    optimistic = plain._replace(
        entropy=constants.optimistic_entropy * entropy_coef,
        entropy_steps=constants.entropy_steps,
        ordinary_episodes=0.0,
        ordinary_share=_NEVER,
        ordinary_steps=constants.ordinary_steps,
        forgiveness=constants.forgiveness,
        staying_pay=constants.staying_pay * optimism,
        floor=explores * constants.optimistic_claim,
        claim=explores * constants.optimistic_claim,
    )
    curious = plain._replace(
        entropy=constants.curious_entropy * entropy_coef,
        reward_weight=0.0,
        staying_pay=constants.staying_pay,
        bonus_weight=constants.bonus_deviation,
        floor=explores * constants.curious_floor,
        claim=explores * constants.curious_claim,
    )
    # A late reward may be worth a detour only once the discount has risen, so probes never cease.
    probing = explores * constants.probing_share
    greedy = plain._replace(probing=probing, entropy_steps=constants.entropy_steps)
    cooled = (
        greedy._replace(gamma=discount if gamma is None else gamma, entropy=cool),
        optimistic._replace(entropy=cool, forgiveness=0.0, staying_pay=0.0),
        curious._replace(claim=0.0),
    )
    return Schedule(_stacked(greedy, optimistic, curious), _stacked(*cooled))


def plain_head(
    discount: Any, gamma: Any, gae_lambda: Any, entropy_coef: Any, constants: Constants
) -> Schedule:
    """As is PPO's custom, it discounts an undiscounted task."""
    usual = jnp.where(discount < 1, discount, constants.short_gamma)
    head = _greedy(usual if gamma is None else gamma, gae_lambda, entropy_coef, constants)
    return Schedule(_stacked(head), _stacked(head))


def _greedy(gamma: Any, gae_lambda: Any, entropy: Any, constants: Constants) -> Heads:
    ordinary = constants.ordinary_episodes, 0.0, constants.ordinary_share
    return Heads(gamma, gae_lambda, entropy, *ordinary)


def _stacked(*heads: Heads) -> Heads:
    return jax.tree.map(lambda *entries: jnp.array(entries, jnp.float32), *heads)

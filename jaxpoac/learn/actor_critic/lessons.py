"""What a round's steps teach each head."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.learn.actor_critic.constants import Constants
from jaxpoac.learn.actor_critic.heads import Heads
from jaxpoac.learn.actor_critic.losses import Lessons
from jaxpoac.learn.actor_critic.targets import gae, standardized
from jaxpoac.learn.collection.parallel_envs import Rollout


def lessons_of(
    rollout: Rollout,
    heads: Heads,
    pay: Float[Array, "L N K"],
    values: Float[Array, "L+1 N K"],
    log_prob: Float[Array, "L N K"],
    constants: Constants,
) -> Lessons:
    """A head that follows rewards learns from every step, by truncated importance weights.

    A probe's action is judged as if it had been drawn, but earlier steps do not answer for it.
    """
    own = jax.nn.one_hot(rollout.policy.head, len(heads.floor), dtype=bool)[None]
    ratio = jnp.exp((log_prob - log_prob.sum(axis=-1, where=own, keepdims=True)).clip(max=0))
    weight = jnp.where(own | ~heads.curious[None, None], ratio, 0)
    drawn = jnp.float32(~rollout.probed[..., None])
    traces = heads.gae_lambda[None, None] * ratio * drawn
    advantages = jax.vmap(gae, (2, 2, None, None, 0, 2), 2)(
        pay, values, rollout.ends, rollout.cut, heads.gamma, traces
    )
    floor = constants.advantage_floor
    scores, scale = standardized(advantages, weight, floor)
    # Probes would lower a chance without end, and it could not return once its action paid.
    rarity = (jnp.exp(log_prob) / constants.probed_chance).clip(max=1)
    scores = jnp.where(rollout.probed[..., None] & (scores < 0), rarity * scores, scores)
    # Where choices matter little beside the returns, the values would otherwise hardly be trained.
    value_weight = weight * drawn / jnp.where(floor > 0, scale, 1)
    return Lessons(weight, log_prob, scores, advantages + values[:-1], value_weight)

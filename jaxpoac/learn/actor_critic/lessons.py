"""What a round's steps teach each head."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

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
    floor: Float[Array, ""],
) -> Lessons:
    """A head learns from its own steps and, by truncated importance weights, the curious head's.

    Where returns are too noisy to show progress, that head has most of the environments.
    """
    head = rollout.policy.head
    own = jax.nn.one_hot(head, len(heads.floor), dtype=bool)[None]
    ratio = jnp.exp((log_prob - log_prob.sum(axis=-1, where=own, keepdims=True)).clip(max=0))
    weight = jnp.where(own | heads.curious[head][None, :, None], ratio, 0)
    advantages = jax.vmap(gae, (2, 2, None, None, 0, 2), 2)(
        pay, values, rollout.ends, rollout.cut, heads.gamma, heads.gae_lambda[None, None] * ratio
    )
    scores = standardized(advantages, weight, floor)
    return Lessons(weight, log_prob, scores, advantages + values[:-1])

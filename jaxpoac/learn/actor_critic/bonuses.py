"""Bonuses: rewards for reaching what is new."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.learn.actor_critic.constants import Constants


class BonusBatch(NamedTuple):
    """A round's steps. Where one ends its episode, its bonus is not used."""

    observation: Any
    """`[L,N,...]`"""
    action: Any
    reward: Float[Array, "L N"]
    next_observation: Any
    ends: Bool[Array, "L N"]
    time: Int[Array, "L N"]
    """The step of its episode."""
    next_memory: Float[Array, "L N D"]
    """The fixed memory's vector, which begins with the encoded observation."""
    next_inputs: Float[Array, "L N D"]
    """The same, standardised."""


class Bonus(Protocol):
    def init(self, key: PRNGKeyArray) -> Any: ...

    def update(
        self, state: Any, key: PRNGKeyArray, batch: BonusBatch
    ) -> tuple[Any, Float[Array, "L N"]]:
        """The next state, and a reward for each step. Only the rewards' ratios matter."""


def standardized_bonus(
    bonus: Float[Array, "L N"],
    ends: Bool[Array, "L N"],
    curious: Bool[Array, " N"],
    constants: Constants,
) -> Float[Array, "L N"]:
    """Over the curious head's steps. With a mean of zero, its values stay small."""
    own = curious[None] & ~ends
    bonus = jnp.where(own, bonus.astype(jnp.float32), 0)
    bonus /= jnp.abs(bonus).max().clip(1e-30)
    size = own.sum(dtype=jnp.float32).clip(1)
    mean = bonus.sum() / size
    spread = jnp.sqrt(((bonus - mean) ** 2).sum(where=own) / size)
    scores = (bonus - mean) / (spread + constants.bonus_floor * jnp.abs(mean)).clip(1e-20)
    return jnp.where(own, scores.clip(-constants.bonus_clip, constants.bonus_clip), 0)

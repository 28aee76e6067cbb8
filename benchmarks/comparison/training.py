"""What every compared method provides, and the sizes that the two PPOs share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.errors import InputError

PPO_EPISODES = 128
"""Whole episodes per PPO round."""
PPO_EPOCHS = 4
PPO_MINIBATCHES = 4
PPO_MAX_GRADIENT = 0.5


class Trained(NamedTuple):
    policy: Any
    env_steps: Int[Array, ""]
    round_steps: Int[Array, " rounds"]
    """Steps used by the end of each round."""
    round_returns: Float[Array, " rounds"]
    """The mean discounted return of each round's training episodes."""


class Trainer(NamedTuple):
    build: Callable[..., Any]
    """`(model, memory=, steps=, **setting)` to a pytree, so that runs share one compilation."""
    train: Callable[[Any, PRNGKeyArray], Trained]
    judge: Callable[[Any, Any, PRNGKeyArray], float]
    """`(model, policy, key)` to the policy's value. It is charged neither steps nor seconds."""


def ppo_rounds(steps: int, horizon: int) -> int:
    if steps < PPO_EPISODES * horizon:
        raise InputError(f"steps is {steps}, but one PPO round takes {PPO_EPISODES * horizon}.")
    return steps // (PPO_EPISODES * horizon)


def ppo_schedule(learning_rate: float, rounds: int) -> optax.Schedule:
    return optax.linear_schedule(learning_rate, 0, rounds * PPO_EPOCHS * PPO_MINIBATCHES)


def ppo_trained(policy: Any, returns: Float[Array, " rounds"], horizon: int) -> Trained:
    used = PPO_EPISODES * horizon * jnp.arange(1, len(returns) + 1)
    return Trained(policy, used[-1], used, returns)

"""Loss terms. Each takes the network's outputs, a minibatch and the weights to a loss per step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.learn.actor_critic.heads import GREEDY
from jaxpoac.networks.distributions import Distribution, Likelihood
from jaxpoac.networks.network import Prediction

_MOST_LOG_RATIO, _MOST_SURPLUS = 10, 3


class Minibatch(NamedTuple):
    legal: Bool[Array, "B A"] | None
    action: Any
    head: Int[Array, " B"]
    """The one that acted. The next three are its own."""
    log_prob: Float[Array, " B"]
    advantage: Float[Array, " B"]
    value_target: Float[Array, " B"]
    best_return: Float[Array, " B"]
    """The greedy head's, had it played on as the episode did for as long as that paid, less
    a margin for luck."""
    reward: Float[Array, " B"]
    """From -1 to 1."""
    next_observation: Float[Array, "B O"]
    """Standardised, and zero where the episode ended."""


class Outputs(NamedTuple):
    distribution: Distribution
    prediction: Prediction
    """Of every head."""
    acted: Likelihood
    value: Float[Array, " B"]
    """These two are of the head that acted."""


class LossWeights(NamedTuple):
    clip_eps: Float[Array, ""]
    value_coef: Float[Array, ""]
    entropy_coef: Float[Array, " K"]
    """Of each head, at this point of the run."""
    imitation_coef: Float[Array, ""]
    auxiliary_coef: Float[Array, ""]


LossTerm = Callable[[Outputs, Minibatch, LossWeights], Float[Array, " B"]]


def clipped_objective(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    """`-min(ρA, clip(ρ, 1-ε, 1+ε)A)` (Schulman et al., 2017)."""
    ratio = jnp.exp(_log_ratio(outputs, batch))
    clipped = ratio.clip(1 - weights.clip_eps, 1 + weights.clip_eps)
    return -jnp.minimum(ratio * batch.advantage, clipped * batch.advantage)


def value_error(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    return weights.value_coef * (outputs.value - batch.value_target) ** 2


def entropy_bonus(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    return -weights.entropy_coef[batch.head] * outputs.acted.weighted_entropy


def log_barrier(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    """Entropy alone lets a probability fall exponentially (Agarwal et al., 2021).

    An action that pays only once its moment has been learned is then never tried again.
    """
    return -weights.entropy_coef[batch.head] * outputs.acted.barrier


def self_imitation(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    """The greedy head copies what paid an explorer more than it expected (Oh et al., 2018)."""
    found = outputs.prediction
    surplus = jax.nn.relu(batch.best_return - found.values[:, GREEDY])
    copied = outputs.distribution.likelihood(found.outputs[:, GREEDY], batch.legal, batch.action)
    weight = jax.lax.stop_gradient(surplus.clip(max=_MOST_SURPLUS))
    loss = 0.1 * surplus**2 - weight * copied.log_prob
    return jnp.where(batch.head != GREEDY, weights.imitation_coef * loss, 0)


def auxiliary_predictions(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    """The squared errors of the next observation, and of a discrete action's reward."""
    found, picked = outputs.prediction, outputs.distribution.picks(batch.action)
    seen = ((found.observation - batch.next_observation) ** 2).sum(axis=1)
    paid = ((found.rewards - batch.reward[:, None]) ** 2).sum(axis=1, where=picked)
    return weights.auxiliary_coef * (seen / max(found.observation.shape[1], 1) + paid)


PPO_TERMS: tuple[LossTerm, ...] = (clipped_objective, value_error, entropy_bonus)
ALL_TERMS = (*PPO_TERMS, log_barrier, self_imitation, auxiliary_predictions)


def step_diagnostics(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> dict[str, Array]:
    log_ratio = _log_ratio(outputs, batch)
    return {
        "policy_loss": clipped_objective(outputs, batch, weights),
        "value_loss": (outputs.value - batch.value_target) ** 2,
        "entropy": outputs.acted.entropy,
        "approx_kl": jnp.expm1(log_ratio) - log_ratio,
        "clip_fraction": jnp.float32(jnp.abs(jnp.expm1(log_ratio)) > weights.clip_eps),
    }


def _log_ratio(outputs: Outputs, batch: Minibatch) -> Float[Array, " B"]:
    return (outputs.acted.log_prob - batch.log_prob).clip(max=_MOST_LOG_RATIO)

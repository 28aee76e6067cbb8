"""Loss terms. Each takes the network's outputs, a minibatch and the weights to a loss per step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.learn.actor_critic.constants import Constants
from jaxpoac.learn.actor_critic.heads import GREEDY
from jaxpoac.networks.distributions import Distribution, Likelihood
from jaxpoac.networks.network import Prediction, of_head

_MOST_LOG_RATIO = 10


class Lessons(NamedTuple):
    """What each step teaches each head."""

    weight: Float[Array, "B K"]
    """1 for the head that acted. For another that follows rewards, the ratio of their chances of
    the action, up to 1."""
    log_prob: Float[Array, "B K"]
    advantage: Float[Array, "B K"]
    value_target: Float[Array, "B K"]
    value_weight: Float[Array, "B K"]


class Minibatch(NamedTuple):
    legal: Bool[Array, "B A"] | None
    action: Any
    head: Int[Array, " B"]
    """The one that acted. The properties are its own."""
    lessons: Lessons
    replayed: Bool[Array, " B"]
    """Whether the step is from a kept episode. Only self-imitation then reads it."""
    best_return: Float[Array, " B"]
    """What the step shows that the greedy head could earn, less a margin for luck."""
    reward: Float[Array, " B"]
    """From -1 to 1."""
    next_observation: Float[Array, "B O"]
    """Standardised, and zero where the episode ended."""
    hint: Float[Array, " B"]
    """The last reward, centred and squashed."""

    @property
    def log_prob(self) -> Float[Array, " B"]:
        return of_head(self.lessons.log_prob, self.head)

    @property
    def advantage(self) -> Float[Array, " B"]:
        return of_head(self.lessons.advantage, self.head)

    @property
    def value_target(self) -> Float[Array, " B"]:
        return of_head(self.lessons.value_target, self.head)


class Outputs(NamedTuple):
    distribution: Distribution
    prediction: Prediction
    likelihoods: Likelihood
    """`[B,K]`. These two are of every head."""
    acted: Likelihood
    value: Float[Array, " B"]
    """These two are of the head that acted."""

    @classmethod
    def of(cls, distribution: Distribution, found: Prediction, batch: Minibatch) -> "Outputs":
        found = found.given(batch.hint)
        each = likelihoods(distribution, found.outputs, batch.legal, batch.action)
        acted, value = jax.tree.map(lambda rows: of_head(rows, batch.head), (each, found.values))
        return cls(distribution, found, each, acted, value)


def likelihoods(
    distribution: Distribution, outputs: Float[Array, "B K P"], legal: Any, action: Any
) -> Likelihood:
    return jax.vmap(distribution.likelihood, (1, None, None), 1)(outputs, legal, action)


class LossWeights(NamedTuple):
    clip_eps: Float[Array, ""]
    value_coef: Float[Array, ""]
    entropy_coef: Float[Array, " K"]
    """Of each head, at this point of the run."""
    imitation_coef: Float[Array, ""]
    auxiliary_coef: Float[Array, ""]
    constants: Constants


LossTerm = Callable[[Outputs, Minibatch, LossWeights], Float[Array, " B"]]


def clipped_objective(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    """`-min(ρA, clip(ρ, 1-ε, 1+ε)A)` (Schulman et al., 2017)."""
    return _over_heads(_clipped(outputs, batch, weights), batch)


def value_error(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    errors = outputs.prediction.values - batch.lessons.value_target
    return weights.value_coef * (batch.lessons.value_weight * errors**2).sum(axis=1)


def entropy_bonus(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    return -_over_heads(weights.entropy_coef[None] * outputs.likelihoods.weighted_entropy, batch)


def log_barrier(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    """Entropy alone lets a probability fall exponentially (Agarwal et al., 2021).

    An action that pays only once its moment has been learned is then never tried again.
    """
    return -_over_heads(weights.entropy_coef[None] * outputs.likelihoods.barrier, batch)


def self_imitation(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    """The greedy head copies what paid more than it expected (Oh et al., 2018)."""
    value, constants = outputs.prediction.values[:, GREEDY], weights.constants
    surplus = jax.lax.stop_gradient((batch.best_return - value).clip(0, constants.most_surplus))
    raised = outputs.likelihoods.log_prob[:, GREEDY] + constants.imitated_value * value
    return -weights.imitation_coef * surplus * raised


def auxiliary_predictions(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Array:
    """The squared errors of the next observation, and of a discrete action's reward."""
    found, picked = outputs.prediction, outputs.distribution.picks(batch.action)
    seen = ((found.observation - batch.next_observation) ** 2).sum(axis=1)
    paid = ((found.rewards - batch.reward[:, None]) ** 2).sum(axis=1, where=picked)
    return weights.auxiliary_coef * (seen / max(found.observation.shape[1], 1) + paid)


PPO_TERMS: tuple[LossTerm, ...] = (clipped_objective, value_error, entropy_bonus)
ALL_TERMS = (*PPO_TERMS, log_barrier, auxiliary_predictions)
DIAGNOSTICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")


def step_diagnostics(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> dict[str, Array]:
    """Of the head that acted."""
    log_ratio = of_head(_log_ratio(outputs, batch), batch.head)
    return {
        "policy_loss": of_head(_clipped(outputs, batch, weights), batch.head),
        "value_loss": (outputs.value - batch.value_target) ** 2,
        "entropy": outputs.acted.entropy,
        "approx_kl": jnp.expm1(log_ratio) - log_ratio,
        "clip_fraction": jnp.float32(jnp.abs(jnp.expm1(log_ratio)) > weights.clip_eps),
    }


def _over_heads(losses: Float[Array, "B K"], batch: Minibatch) -> Float[Array, " B"]:
    return (batch.lessons.weight * losses).sum(axis=1)


def _clipped(outputs: Outputs, batch: Minibatch, weights: LossWeights) -> Float[Array, "B K"]:
    ratio, advantage = jnp.exp(_log_ratio(outputs, batch)), batch.lessons.advantage
    clipped = ratio.clip(1 - weights.clip_eps, 1 + weights.clip_eps)
    return -jnp.minimum(ratio * advantage, clipped * advantage)


def _log_ratio(outputs: Outputs, batch: Minibatch) -> Float[Array, "B K"]:
    return (outputs.likelihoods.log_prob - batch.lessons.log_prob).clip(max=_MOST_LOG_RATIO)

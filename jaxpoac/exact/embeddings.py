"""Values and link functions where hidden states are seen as noisy vectors.

The states are enumerated. The noise is integrated by a fixed Sobol rule, which is good to about
three digits.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy
from jaxtyping import Float

from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.models.embedded import Embedded

_POINTS = 2**15
_PASSES = 3

Choose = Callable[[int, Float[np.ndarray, "S A"]], Float[np.ndarray, "S A"]]
"""From a step and its action values to each state's action probabilities."""


def uniform_value(model: Embedded) -> float:
    values, _ = _back_up(model, lambda _, q: np.full(q.shape, 1 / model.actions))
    return float(np.asarray(model.start) @ values[0])


def decoder_value(model: Embedded) -> float:
    """The best value known for a memoryless policy: a lower bound on the best with any memory.

    The policy knows the model. It takes the best action under the posterior over states given the
    current observation, and is improved a step at a time from the fully observed optimum.
    """
    # Noise outside the span of the means says nothing about the state.
    means = np.linalg.qr(np.asarray(model.means, np.float64).T)[1].T
    noise = max(float(np.asarray(model.noise)), 1e-6)
    seen = _observations(means, noise)
    likelihood = scipy.special.softmax(
        (seen @ means.T - (means**2).sum(axis=1) / 2) / noise**2, axis=-1
    )
    pick = np.eye(model.actions)
    _, probs = _back_up(model, lambda _, q: pick[q.argmax(axis=1)])
    best = -np.inf
    for _ in range(_PASSES):
        priors = [np.asarray(model.start, np.float64)]
        for chosen, transition in zip(probs, np.asarray(model.transition), strict=True):
            priors.append(np.einsum("s,sa,sat->t", priors[-1], chosen, transition))

        def decode(step: int, q: np.ndarray, priors: list = priors) -> np.ndarray:
            return pick[(likelihood @ (priors[step][:, None] * q)).argmax(axis=-1)].mean(axis=1)

        values, probs = _back_up(model, decode)
        best = max(best, float(priors[0] @ values[0]))
    return best


def link_weights(
    model: Embedded, policy: Any, features: Callable[[Any], Any]
) -> Float[np.ndarray, "H d"]:
    """The smallest `w[h]` for which `features(o) @ w[h]` is a memoryless actor's link function."""
    if policy.windows.memory:
        raise InputError("link_weights needs a policy with memory 0.")
    seen = _observations(np.asarray(model.means), float(np.asarray(model.noise))).astype(np.float32)

    def mean(by_observation: Any) -> np.ndarray:
        return np.asarray(by_observation, np.float64).mean(axis=1)

    embedding = mean(jax.vmap(jax.vmap(features))(seen))
    if (rank := np.linalg.matrix_rank(embedding, rtol=1e-3)) < len(embedding):
        raise InputError(
            f"The features' means span {rank} dimensions over {len(embedding)} states, so a link "
            "function need not exist. Use more features."
        )
    values, _ = _back_up(model, lambda step, _: mean(policy.probabilities(step, seen)))
    return values @ np.linalg.pinv(embedding).T


def _observations(means: Float[np.ndarray, "S D"], noise: float) -> Float[np.ndarray, "S N D"]:
    check_fits("The integration points", 24 * _POINTS * means.size, "Lower the dimensions.")
    uniform = scipy.stats.qmc.Sobol(means.shape[1], seed=0).random(_POINTS)
    return means[:, None] + noise * scipy.special.ndtri(uniform.clip(1e-12, 1 - 1e-12))


def _back_up(
    model: Embedded, choose: Choose
) -> tuple[Float[np.ndarray, "H S"], Float[np.ndarray, "H S A"]]:
    """The states' values at each step, and the action probabilities that `choose` gave."""
    transition, reward = np.asarray(model.transition), np.asarray(model.reward)
    values, probs = np.zeros((model.horizon + 1, reward.shape[1])), np.zeros(reward.shape)
    for step in reversed(range(model.horizon)):
        q = reward[step] + transition[step] @ values[step + 1]
        probs[step] = choose(step, q)
        values[step] = (probs[step] * q).sum(axis=1)
    return values[:-1], probs

"""The exact infinite discounted sums of stationary window policies."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.sparse.linalg import LinearOperator, gcrotmk

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.exact.discounted.linear import Vector, discounted_form
from jaxpoac.exact.evaluation import checked_policies
from jaxpoac.policies.tables import StationaryPolicy

_ACCURACY = 1e-9
"""As a share of the largest value."""


def endless_value(model: Env, policy: StationaryPolicy) -> float:
    chain, probs, _ = checked_policies(discounted_form(model), policy.over(1))
    chain.check_fits(64)
    shape, rewards = chain.no_future().shape, chain.model.reward_at(0).T

    def mixed(action_values: Float[np.ndarray, "1 K A S"]) -> Vector:
        return chain.values(action_values, probs[:, 0]).ravel()

    def ahead(values: Vector) -> Vector:
        return mixed(chain.pulled(0, chain.before_observing(1, values.reshape(shape))))

    reward = mixed(np.broadcast_to(rewards, (1, chain.kept, *rewards.shape)))
    return float(solved(ahead, reward, chain.model.discount) @ chain.first().ravel())


def endless_uniform_value(model: Env) -> float:
    model = discounted_form(model)

    def ahead(values: Vector) -> Vector:
        return (model.moves @ values).reshape(model.actions, -1).mean(axis=0)

    return float(solved(ahead, model.reward.mean(axis=1), model.discount) @ model.start)


def solved(ahead: Callable[[Vector], Vector], reward: Vector, discount: float) -> Vector:
    """`v = reward + discount * ahead(v)`. The residual bounds the error."""
    system = LinearOperator((len(reward),) * 2, lambda v: v - discount * ahead(v), dtype=float)
    values, accuracy = np.zeros_like(reward), max(_ACCURACY * (1 - discount), 1e-14)
    for _ in range(10):
        residual = reward - system @ values
        if (size := np.abs(residual).max()) <= accuracy * np.abs(values).max():
            return values
        values = values + size * gcrotmk(system, residual / size, rtol=1e-7, maxiter=200)[0]
    raise InputError("The linear system for this value did not converge. Pass `horizon`.")

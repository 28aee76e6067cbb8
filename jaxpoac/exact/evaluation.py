"""The exact value and occupancy of finite-memory policies."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxpoac.core.checks import check_distributions, finite_array
from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError
from jaxpoac.exact.window_chain import WindowChain
from jaxpoac.memory.windows import windows_of_table
from jaxpoac.models.dynamics import dynamics_of
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.tables import TablePolicy
from jaxpoac.policies.translated import TranslatedPolicy

Tables = TablePolicy | TranslatedPolicy | Float[ArrayLike, "*batch H W A"]

_CHUNK_ENTRIES = 2**20


def value(model: Env, policy: Tables | Mixture) -> Any:
    """The expected discounted return: a float, or an array if the policy has batch axes."""
    if isinstance(policy, Mixture):
        values = np.mean(value(model, policy.components), axis=-1)
    else:
        chain, probs, batch = checked_policies(model, policy)
        chain.check_fits(1)
        size = max(_CHUNK_ENTRIES // (chain.windows.count * chain.model.states), 1)
        chunks = np.split(probs, range(size, len(probs), size))
        values = np.concatenate([_values(chain, chunk) for chunk in chunks]).reshape(batch)
    return values if values.ndim else float(values)


def uniform_value(model: Env) -> float:
    """The value of choosing every action uniformly at random."""
    model = dynamics_of(model)
    states, total = model.start, 0.0
    for step in range(horizon_of(model)):
        total += model.discount**step * states @ model.reward_at(step).mean(axis=1)
        states = model.push_each(step, states[None, None])[:, 0].mean(axis=0)
    return float(total)


def occupancy(model: Env, policy: Tables | Mixture) -> Float[np.ndarray, "*batch H W S"]:
    """The probability of each window and state at each step, undiscounted.

    Args:
        model: A model whose tables or matrices are known.
        policy: A table policy, a mixture, or probabilities `[...,H,W,A]`.

    Examples:
        >>> exact.occupancy(tiger, np.full((4, 2, 3), 1 / 3)).shape
        (4, 2, 2)
    """
    if isinstance(policy, Mixture):
        return occupancy(model, policy.components).mean(axis=-4)
    chain, probs, batch = checked_policies(model, policy)
    chain.check_fits(len(probs) * (probs.shape[1] + 3))
    joint = np.empty((*probs.shape[:-1], chain.model.states))
    for step, at_step in enumerate(chain.occupancies(probs)):
        joint[:, step] = at_step
    return joint.reshape(*batch, *joint.shape[1:])


def checked_policies(
    model: Env, policy: Tables
) -> tuple[WindowChain, Float[np.ndarray, "B H W A"], tuple[int, ...]]:
    """The policy's chain, its float64 tables on one batch axis, and its own batch shape."""
    model = dynamics_of(model)
    policy = policy.inner if isinstance(policy, TranslatedPolicy) else policy
    probs = finite_array("policy", policy.probs if isinstance(policy, TablePolicy) else policy)
    if probs.ndim < 3 or probs.size == 0:
        raise InputError(f"policy has shape {probs.shape}; expected [...,H,W,A].")
    steps, count, actions = probs.shape[-3:]
    if actions != model.actions:
        raise InputError(f"The policy has {actions} actions, but the model has {model.actions}.")
    if model.horizon not in (None, steps):
        raise InputError(f"The policy's horizon is {steps}, but the model's is {model.horizon}.")
    if isinstance(policy, TablePolicy) and policy.windows.observations != model.observations:
        raise InputError(
            f"The policy has {policy.windows.observations} observations, but the model has "
            f"{model.observations}."
        )
    chain = WindowChain(model, windows_of_table(count, model.observations, actions))
    check_distributions("policy", probs)
    # Float32 rows miss one by about 1e-7, which would compound over the steps.
    probs = probs / probs.sum(axis=-1, keepdims=True)
    return chain, probs.reshape(-1, steps, count, actions), probs.shape[:-3]


def _values(chain: WindowChain, probs: Float[np.ndarray, "B H W A"]) -> Float[np.ndarray, " B"]:
    values = chain.no_future()
    for step in reversed(range(probs.shape[1])):
        values = chain.values(chain.action_values(step, values), probs[:, step])
    return (values * chain.first()).sum(axis=(1, 2))

"""Advantages and returns from one rollout. Time is the first axis."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpoac.core.devices import FUSED_STEPS, scan_steps


def gae(
    reward: Float[Array, "L N"],
    value: Float[Array, "L+1 N"],
    ends: Bool[Array, "L N"],
    cut: Bool[Array, "L N"],
    gamma: Float[Array, ""],
    traces: Float[Array, "L N"],
) -> Float[Array, "L N"]:
    """Generalised advantage estimation (Schulman et al., 2016): `A = δ + γλ'·A'`.

    Each step has its own λ, its *trace*, as in V-trace (Espeholt et al., 2018).
    Nothing follows a step that `ends` its episode. A step after which one was `cut` has no
    advantage, so the step before it bootstraps from the last observation that was recorded.
    """
    errors = reward + gamma * jnp.where(ends, 0, value[1:]) - value[:-1]
    errors, onward = jnp.where(cut, 0, errors), jnp.where(ends | cut, 0, gamma)

    def back_up(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        error, onward, trace = step
        advantage = error + onward * later
        return trace * advantage, advantage

    rows = errors, onward, traces
    return scan_steps(back_up, jnp.zeros_like(value[-1]), rows, True, FUSED_STEPS)[1]


def best_returns(
    reward: Float[Array, "L N"],
    value: Float[Array, "L+1 N"],
    ends: Bool[Array, "L N"],
    cut: Bool[Array, "L N"],
    gamma: Float[Array, ""],
) -> Float[Array, "L N"]:
    """The return of the steps played, handing over to `value` wherever that promises more."""

    def back_up(best: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        earned, onward, later = step
        return (earned + onward * jnp.maximum(later, best),) * 2

    rows = jnp.where(cut, value[:-1], reward), jnp.where(ends | cut, 0, gamma), value[1:]
    return scan_steps(back_up, value[-1], rows, True, FUSED_STEPS)[1]


def standardized(
    advantages: Float[Array, "L N K"], weight: Float[Array, "L N K"], floor: Float[Array, ""]
) -> tuple[Float[Array, "L N K"], Float[Array, "1 1 K"]]:
    """By each head's weighted mean and deviation, and what they were divided by.

    `floor` is added to the deviation, so that noise is not blown up where nothing is left to learn.
    """
    shares = weight / weight.sum(axis=(0, 1), keepdims=True).clip(1e-9)
    advantages -= (shares * advantages).sum(axis=(0, 1), keepdims=True)
    deviation = jnp.sqrt((shares * advantages**2).sum(axis=(0, 1), keepdims=True))
    scale = deviation + floor + 1e-8
    return advantages / scale, scale


def explained_variance(
    value: Float[Array, "L N"], target: Float[Array, "L N"], counted: Bool[Array, "L N"]
) -> Float[Array, ""]:
    variance = target.var(where=counted)
    return jnp.where(variance > 0, 1 - (target - value).var(where=counted) / variance, jnp.nan)

"""The losses as differentiable functions of arrays, for learners written elsewhere."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxpoac.core.checks import check_shape
from jaxpoac.core.errors import InputError
from jaxpoac.core.trajectories import Transitions
from jaxpoac.learn.provable.features.value import forecast, make_design


def bellman_loss(
    probs: Float[ArrayLike, "*batch A"],
    action: Int[ArrayLike, "*batch"],
    reward: Float[ArrayLike, "*batch"],
    value: Float[ArrayLike, "*batch"],
    next_value: Float[ArrayLike, "*batch"],
    behaviour: Float[ArrayLike, "*batch"] | None = None,
) -> Float[Array, "*batch"]:
    """Each sample's `π(a|w) / behaviour · (reward + next_value) - value`.

    Its mean is zero at the policy's link function, under any roll-in; single samples are not, so
    average before squaring. `behaviour` is the probability with which the action was drawn, 1/A
    by default. Discount `next_value` first. An action out of range gives NaN.

    Args:
        probs: The policy's action probabilities.
        action: The action taken.
        reward: Its reward.
        value: The critic at the window.
        next_value: The critic at the next window.
        behaviour: The chance with which `action` was drawn.

    Examples:
        >>> probs = jnp.array([0.75, 0.25])
        >>> float(jaxpoac.bellman_loss(probs, action=0, reward=1.0, value=0.5, next_value=1.0))
        2.5
    """
    probs = jnp.asarray(probs)
    given = {"reward": reward, "value": value, "next_value": next_value, "behaviour": behaviour}
    for field, column in {"action": action, **given}.items():
        if column is not None and (jnp.shape(column) != probs.shape[:-1] or not probs.ndim):
            raise InputError(
                f"{field} has shape {jnp.shape(column)}, but probs has {probs.shape}; probs needs "
                "the same axes and then one for actions."
            )
    dtype = jnp.result_type(float, jnp.asarray(value))
    reward, value, next_value = (jnp.asarray(term, dtype) for term in (reward, value, next_value))
    odds = probs.shape[-1] if behaviour is None else 1 / jnp.asarray(behaviour, dtype)
    return _chosen(probs.astype(dtype), jnp.asarray(action)) * odds * (reward + next_value) - value


@jax.jit
def optimistic_value(
    probs: Float[ArrayLike, "H J m A"],
    batch: Transitions,
    optimism: Float[ArrayLike, ""] = 1.0,
    ridge: Float[ArrayLike, ""] = 1.0,
    pooling: Float[ArrayLike, ""] = 0.0,
) -> Float[Array, ""]:
    """A policy's greatest value among the critics, linear in features, that fit the data.

    Args:
        probs: The policy's action probabilities at each sample's window.
        batch: For each step, J groups of m samples with uniformly drawn actions. A group shares its
            roll-in policy. `window` and `next_window` hold features, `[H,J,m,d]`, and rewards are
            already discounted.
        optimism: The weight of the bonus, in units of reward. Zero gives the plain estimate.
        ridge: The penalty on the critic's weights. Its constant term is free.
        pooling: From 0, where only the groups' means must fit, to 1, where each sample must.

    Examples:
        >>> features = jnp.ones((1, 1, 2, 1))
        >>> action, reward = np.array([[[0, 1]]]), jnp.ones((1, 1, 2))
        >>> batch = jaxpoac.Transitions(features, action, reward, features)
        >>> probs = jnp.full((1, 1, 2, 2), 0.5)
        >>> round(float(jaxpoac.optimistic_value(probs, batch, optimism=0.0)), 3)
        1.0
    """
    layouts = {"window": "H J m d", "action": "H J m", "reward": "H J m", "next_window": "H J m d"}
    table: Any = probs
    sizes = check_shape("probs", table, {}, "H J m A")
    for field, layout in layouts.items():
        sizes = check_shape(f"batch.{field}", getattr(batch, field), sizes, layout)
    features, reward, next_features, table, optimism, ridge, pooling = (
        jnp.asarray(array, jnp.float32)
        for array in (
            batch.window,
            batch.reward,
            batch.next_window,
            probs,
            optimism,
            ridge,
            pooling,
        )
    )
    chosen = _chosen(table, batch.action)
    centre = features.mean(axis=(1, 2), keepdims=True)
    centred = Transitions(
        features - centre, batch.action, reward, next_features - jnp.roll(centre, -1, axis=0)
    )
    present = jnp.ones(sizes["J"], bool)
    design = make_design(centred, present, sizes["A"], ridge, jnp.full(sizes["H"], pooling))
    return forecast(design, chosen).optimistic(optimism)


def _chosen(
    probs: Float[Array, "*batch A"], action: Int[Array, "*batch"]
) -> Float[Array, "*batch"]:
    if not jnp.issubdtype(action.dtype, jnp.integer):
        raise InputError(f"action must hold integers, not {action.dtype}.")
    chosen = jnp.take_along_axis(probs, action[..., None], axis=-1, mode="fill")[..., 0]
    return jnp.where(action < 0, jnp.nan, chosen)

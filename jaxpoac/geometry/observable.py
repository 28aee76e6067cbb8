"""The fully observable case, where the value set is a union of polytopes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxpoac.core import linalg
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.geometry import bellman
from jaxpoac.geometry.membership import default_tolerance, input_rounding


def _observed(transition: Any, reward: Any, discount: Any) -> bellman.Tables:
    transition = bellman.real_array("transition", transition)
    states = transition.shape[-1] if transition.ndim else 1
    return bellman.check_tables(transition, np.eye(states), reward, discount)


@bellman.in_float64
def contains_fully_observable(
    transition: Float[ArrayLike, "S A S"],
    reward: Float[ArrayLike, "S A"],
    discount: Float[ArrayLike, ""],
    points: Float[ArrayLike, "*batch S"],
) -> Bool[Array, "*batch"]:
    """Membership when the state is seen: each coordinate lies between its action values.

    Args:
        transition: The chance of each next state, given a state and an action.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.
        points: Candidate values, one for each state.

    Examples:
        >>> bool(geometry.contains_fully_observable(transition, np.eye(2), 0.9, [7.0, 7.0]))
        True
    """
    model = _observed(transition, reward, discount)
    checked = bellman.check_points(points, len(model.reward))

    def excess(point: Array) -> Array:
        q = bellman.action_values(model, point)
        return jnp.maximum(q.min(axis=1) - point, point - q.max(axis=1)).max()

    rounding = input_rounding(transition, reward, discount, points)
    tolerance = default_tolerance(model, checked, rounding)
    return bellman.map_in_chunks(excess, checked, 1, model.reward.size) <= tolerance


@bellman.in_float64
def value_line(
    transition: Float[ArrayLike, "S A S"],
    reward: Float[ArrayLike, "S A"],
    discount: Float[ArrayLike, ""],
    policy: Float[ArrayLike, "S A"],
    state: int,
    target: Float[ArrayLike, " A"],
    fractions: Float[ArrayLike, "*batch"],
) -> Float[Array, "*batch S"]:
    """The line theorem: the values as `policy[state]` moves `fractions` of the way to `target`.

    The move changes one row of the Bellman system, so one solve gives every point. They lie on a
    segment, along which all coordinates rise together or fall together.

    Args:
        transition: The chance of each next state, given a state and an action.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.
        policy: Action probabilities in each state.
        state: The state whose row moves.
        target: Where that row ends.
        fractions: From 0 to 1.

    Examples:
        >>> geometry.value_line(transition, np.eye(2), 0.9, np.eye(2), 0, [0, 1], [0, 0.5, 1]).shape
        (3, 2)
    """
    model = _observed(transition, reward, discount)
    states, actions = model.reward.shape
    state = check_count("state", state, 0, states - 1)
    rows = bellman.check_policies(policy, (states, actions), "policy")
    change = bellman.check_policies(target, (actions,), "target") - rows[..., state, :]
    if change.ndim > 1:
        raise InputError("policy and target must each be a single one; use jax.vmap for several.")
    t = bellman.real_array("fractions", fractions)[..., None]

    matrix, rewards = bellman.bellman_system(model, rows)
    value, visits = linalg.solve(matrix, jnp.stack([rewards, jnp.eye(states)[state]], 1)).T
    advantage = change @ bellman.action_values(model, value)[state]
    feedback = model.discount * change @ model.transition[state] @ visits
    return value + t * advantage / (1 - t * feedback) * visits

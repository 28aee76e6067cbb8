"""Whether a vector is the value function of some memoryless policy."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.geometry import bellman
from jaxpoac.geometry.interior_point import bracket_distance

RELATIVE_TOLERANCE = 1e-8
_SOLVING = 1e-14
"""The residual that a solve in float64 leaves, as a share of its values."""


class Verdict(NamedTuple):
    """For each point, exactly one of `member`, `separated` and `undecided` holds.

    The least Bellman residual of any policy at the point lies between `margin` and `residual`.

    The max-norm distance to the set lies between `margin / (1 + discount)` and `residual / (1 -
    discount)`. The set is not convex, so a separator speaks for its own point only.

    Examples:
        >>> verdict = geometry.contains(*tables, [7.0, 7.0])
        >>> bool(verdict.separated), bool(verdict.margin > verdict.tolerance)
        (True, True)
    """

    member: Bool[Array, "*batch"]
    separated: Bool[Array, "*batch"]
    undecided: Bool[Array, "*batch"]
    policy: Float[Array, "*batch O A"]
    """The policy with the least residual found: for a member, its witness."""
    residual: Float[Array, "*batch"]
    """The max-norm Bellman residual of `policy`. A member's is at most `tolerance`."""
    separator: Float[Array, "*batch S"]
    """A vector `y` of unit 1-norm, where the point is separated; elsewhere zero."""
    margin: Float[Array, "*batch"]
    """By how much `y @ point` exceeds `y @ backup` for every policy's Bellman backup."""
    tolerance: Float[Array, "*batch"]


@bellman.in_float64
def contains(
    transition: Float[ArrayLike, "S A S"],
    emission: Float[ArrayLike, "S O"],
    reward: Float[ArrayLike, "S A"],
    discount: Float[ArrayLike, ""],
    points: Float[ArrayLike, "*batch S"],
    *,
    tolerance: float | None = None,
) -> Verdict:
    """Decide, with a certificate, which points are values of memoryless stochastic policies.

    `tolerance` bounds a member's Bellman residual. It defaults to 1e-8 of half the rewards' range,
    plus the rounding that the arguments arrive with: a caller's `jit` may cut them to float32.

    With `Q = reward + discount * transition @ x` and `M[s,o,a] = emission[s,o] * Q[s,a]`, a point x
    is a member when `M @ policy = x` for some policy. An interior-point method minimises the
    max-norm residual of that equation, in float64, for all points at once. It works under `jit` and
    `vmap`. A traced discount of 1 or more cannot be refused, and its points are all undecided.

    Args:
        transition: The chance of each next state, given a state and an action.
        emission: The chance of each observation in each state.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.
        points: Candidate values, one for each state.
        tolerance: In units of reward.

    Examples:
        >>> geometry.contains(*tables, [[6.5, 6.5], [7.0, 7.0]]).member.tolist()
        [True, False]
    """
    model = bellman.check_tables(transition, emission, reward, discount)
    states = len(model.reward)
    checked = bellman.check_points(points, states)
    policy_entries = checked.size // states * model.emission[0].size * model.reward[0].size
    check_fits("The witness policies", 8 * policy_entries, "Pass fewer points at a time.")
    if tolerance is None:
        rounding = input_rounding(transition, emission, reward, discount, points)
        limit = default_tolerance(model, checked, rounding)
    else:
        limit = bellman.real_array("tolerance", tolerance)
        if limit.ndim or not (bellman.is_traced(limit) or limit >= 0):
            raise InputError(f"tolerance must be one number, at least 0, not {tolerance}.")
    return _decide(model, checked, limit)


def input_rounding(*arrays: Any) -> float:
    """The machine epsilon of the coarsest floating-point type among `arrays`."""
    dtypes = [getattr(array, "dtype", float) for array in arrays]
    floating = [dtype for dtype in dtypes if jnp.issubdtype(dtype, jnp.floating)]
    return max(float(jnp.finfo(dtype).eps) for dtype in [float, *floating])


def default_tolerance(
    model: bellman.Tables, points: Float[Array, "*batch S"], rounding: float
) -> Float[Array, "*batch"]:
    size = abs(model.reward).max() + abs(points).max(axis=-1)
    return RELATIVE_TOLERANCE * bellman.reward_scale(model) + (4 * rounding + _SOLVING) * size


def backups(model: bellman.Tables, point: Float[Array, " S"]) -> Float[Array, "S O A"]:
    """The matrix `M(x)`: a policy's Bellman backup of `x` is `M(x) @ policy`."""
    return model.emission[:, :, None] * bellman.action_values(model, point)[:, None, :]


@jax.jit
def _decide(model: bellman.Tables, points: Float[Array, "*batch S"], tolerance: Array) -> Verdict:
    # Sharing the point among the observations leaves corners the size of `Q - x`, not of `x`.
    shares = model.emission / model.emission.sum(axis=1, keepdims=True)
    states, (observations, actions) = len(shares), model.policy_shape
    residual, policy, margin, direction = bellman.map_in_chunks(
        lambda x: bracket_distance(backups(model, x) - (shares * x[:, None])[:, :, None]),
        points,
        axes=1,
        entries=8 * states * (states + observations * actions),
    )
    member, separated = residual <= tolerance, margin > tolerance
    separated &= ~member
    return Verdict(
        member=member,
        separated=separated,
        undecided=~(member | separated),
        policy=policy,
        residual=residual,
        separator=jnp.where(separated[..., None], direction, 0),
        margin=jnp.where(separated, margin, 0),
        tolerance=jnp.broadcast_to(tolerance, member.shape),
    )

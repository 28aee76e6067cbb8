"""The Bellman equation as a parametric linear system, and its relaxation to boxes.

An anchor action per observation takes whatever probability the others leave. Letting those others
range over [0, 1] turns the policies into a box, and the equation at a point into a zonotope.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.geometry.bellman import Tables, check_points, check_tables, in_float64, is_traced
from jaxpoac.geometry.interior_point import bracket_distance
from jaxpoac.geometry.membership import backups, default_tolerance, input_rounding


class ParametricSystem(NamedTuple):
    """`(constant + sum(p * matrices)) @ x = sum(p * vectors)`, summed over the policy's entries."""

    constant: Float[Array, "S S"]
    matrices: Float[Array, "O A S S"]
    vectors: Float[Array, "O A S"]


class Zonotope(NamedTuple):
    """The condition `generators @ q = centre` for some `|q| <= 1`. Anchors' columns are zero."""

    generators: Float[Array, "S O A"]
    centre: Float[Array, " S"]
    anchors: Bool[Array, "O A"]
    tolerance: Float[Array, ""]

    @in_float64
    def violation(self, directions: Float[ArrayLike, "*batch S"]) -> Float[Array, "*batch"]:
        """Hladík's inequality, left side minus right. The condition holds if none is positive."""
        directions = check_points(directions, len(self.centre), "directions")
        widths = jnp.abs(jnp.einsum("...s,soa->...oa", directions, self.generators))
        return directions @ self.centre - widths.sum(axis=(-2, -1))

    @in_float64
    def solve(self) -> tuple[Bool[Array, ""], Float[Array, "O A"]]:
        """Whether the condition holds, and the box's nearest point as rows that sum to one.

        An anchor's entry can be negative: that is how a box admits more than the policies.
        """
        return _solve(self)


@jax.jit
def _solve(box: Zonotope) -> tuple[Bool[Array, ""], Float[Array, "O A"]]:
    generators = box.generators.reshape(len(box.centre), -1, 1)
    # Each generator is a segment, from q = 1 (probability 0) to q = -1 (probability 1).
    ends = generators * jnp.array([1.0, -1.0]) - box.centre[:, None, None] / box.anchors.size
    bracket = bracket_distance(ends)
    free = jnp.where(box.anchors, 0, bracket.weights[:, 1].reshape(box.anchors.shape))
    return bracket.upper <= box.tolerance, free + box.anchors * (1 - free.sum(1, keepdims=True))


@in_float64
def parametric_system(
    transition: Float[ArrayLike, "S A S"],
    emission: Float[ArrayLike, "S O"],
    reward: Float[ArrayLike, "S A"],
    discount: Float[ArrayLike, ""],
) -> ParametricSystem:
    """The Bellman equation with the policy's entries as parameters.

    Args:
        transition: The chance of each next state, given a state and an action.
        emission: The chance of each observation in each state.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.

    Examples:
        >>> geometry.parametric_system(*tables)._fields
        ('constant', 'matrices', 'vectors')
    """
    model = check_tables(transition, emission, reward, discount)
    size = 8 * model.transition.size * model.policy_shape[0]
    check_fits("The parametric system", size, "`zonotope` works from one point and needs less.")
    return ParametricSystem(
        constant=jnp.eye(len(model.reward)),
        matrices=-model.discount * jnp.einsum("so,sat->oast", model.emission, model.transition),
        vectors=jnp.einsum("so,sa->oas", model.emission, model.reward),
    )


@in_float64
def zonotope(
    transition: Float[ArrayLike, "S A S"],
    emission: Float[ArrayLike, "S O"],
    reward: Float[ArrayLike, "S A"],
    discount: Float[ArrayLike, ""],
    point: Float[ArrayLike, " S"],
    anchors: Int[ArrayLike, " O"],
) -> Zonotope:
    """The box condition at `point`. Members meet it for every choice of anchors; no one else does.

    Trying only the choices that give all observations the same anchor is not enough.

    Args:
        transition: The chance of each next state, given a state and an action.
        emission: The chance of each observation in each state.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.
        point: A value for each state.
        anchors: One action for each observation, whose probability is left free.

    Returns:
        Its `solve()` tests the zonotope condition, and `violation(y)` evaluates Hladík's
            inequality.

    Examples:
        >>> box = geometry.zonotope(*tables, [6.5, 6.5], [0, 0])
        >>> bool(box.violation([1.0, 0.0]) <= 1e-6)
        True
    """
    model = check_tables(transition, emission, reward, discount)
    x = _one_vector(model, point, "point")
    observations, actions = model.policy_shape
    chosen = jnp.asarray(anchors)
    if chosen.shape != (observations,) or not (
        is_traced(anchors) or np.isin(anchors, np.arange(actions)).all()
    ):
        raise InputError(
            f"anchors must be {observations} actions from 0 to {actions - 1}, one for each "
            f"observation, not {anchors}."
        )
    mask = chosen[:, None] == jnp.arange(actions)
    columns = backups(model, x)
    anchored = jnp.sum(columns * mask, axis=2, keepdims=True)
    generators = (anchored - columns) / 2
    centre = x - anchored.sum(axis=(1, 2)) + generators.sum(axis=(1, 2))
    rounding = input_rounding(transition, emission, reward, discount, point)
    return Zonotope(generators, centre, mask, default_tolerance(model, x, rounding))


@in_float64
def best_anchors(
    transition: Float[ArrayLike, "S A S"],
    emission: Float[ArrayLike, "S O"],
    reward: Float[ArrayLike, "S A"],
    discount: Float[ArrayLike, ""],
    point: Float[ArrayLike, " S"],
    direction: Float[ArrayLike, " S"],
) -> Int[Array, " O"]:
    """The anchors at which Hladík's violation along `direction` equals its separating margin.

    Args:
        transition: The chance of each next state, given a state and an action.
        emission: The chance of each observation in each state.
        reward: The reward of each state and action.
        discount: The weight of each step's reward against the last one's.
        point: A value for each state.
        direction: A weight for each state.

    Examples:
        >>> geometry.best_anchors(*tables, [7.0, 7.0], [0.5, 0.5]).tolist()
        [0, 1]
    """
    model = check_tables(transition, emission, reward, discount)
    columns = backups(model, _one_vector(model, point, "point"))
    scores = jnp.einsum("s,soa->oa", _one_vector(model, direction, "direction"), columns)
    return scores.argmax(axis=1)


def _one_vector(model: Tables, vector: ArrayLike, field: str) -> Float[Array, " S"]:
    checked = check_points(vector, len(model.reward), field)
    if checked.ndim > 1:
        raise InputError(f"{field} has shape {checked.shape}; pass one vector, or use jax.vmap.")
    return checked

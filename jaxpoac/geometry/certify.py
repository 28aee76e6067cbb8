"""The best memoryless policy, with a proof, by branch and bound.

A cell gives each observation a simplex of action distributions. It has two upper bounds. One is the
value of the MDP in which each state chooses among the cell's vertices for itself, whose slack
shrinks with the cell's width. The other expands the objective about the cell's centre, and its
slack shrinks with the width's square.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.core import linalg
from jaxpoac.core.checks import finite_array
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.geometry.ascent import polish
from jaxpoac.geometry.bellman import (
    Tables,
    action_values,
    bellman_system,
    check_policies,
    in_float64,
    policy_values,
    real_array,
    reward_scale,
    standardised,
    tables,
)
from jaxpoac.models.tabular import Tabular

MAX_STATES = 64
MAX_PARAMETERS = 32
_BATCH = 128
_POLICY_ITERATIONS = 3


class Certificate(NamedTuple):
    """`policy` earns `objective`, and no memoryless policy earns more than `upper`."""

    policy: Float[np.ndarray, "O A"]
    objective: float
    upper: float
    cells: int

    @property
    def gap(self) -> float:
        return self.upper - self.objective


class _Bounds(NamedTuple):
    upper: Float[Array, ""]
    objective: Float[Array, ""]
    halves: Float[Array, "2 O A A"]


def check_certifiable(model: Tabular) -> None:
    parameters = model.observations * (model.actions - 1)
    if model.states > MAX_STATES or parameters > MAX_PARAMETERS:
        raise InputError(
            f"Branch and bound is limited to {MAX_STATES} states and {MAX_PARAMETERS} policy "
            f"parameters, O*(A-1); this model has {model.states:,} and {parameters:,}."
        )


@in_float64
def certify_optimum(
    model: Tabular,
    *,
    gap: float = 1e-3,
    max_cells: int = 60_000,
    policy: Float[ArrayLike, "O A"] | None = None,
) -> Certificate:
    """Bracket the greatest `start @ V` to within `gap`, or as well as `max_cells` cells allow.

    The result's own `gap` says which happened. A good `policy` lets cells be dropped sooner.

    This is branch and bound in float64, for up to 64 states and `O * (A - 1)` up to 32. Its cost is
    exponential in the latter.

    Args:
        model: A model whose tables or matrices are known.
        gap: The width of the bracket to aim for.
        max_cells: The work allowed.
        policy: A first guess.

    Examples:
        >>> round(geometry.certify_optimum(model, gap=1e-6).objective, 4)
        6.6364
    """
    check_certifiable(model)
    arrays, start = tables(model), real_array("start", model.start)
    observations, actions = arrays.policy_shape
    if finite_array("gap", gap).ndim or gap < 0:
        raise InputError(f"gap must be one number, at least 0, not {gap}.")
    max_cells = check_count("max_cells", max_cells)
    check_fits("The cells", 8 * max_cells * (observations * actions**2 + 3), "Allow fewer cells.")
    best = np.full((observations, actions), 1 / actions) if policy is None else policy
    best = check_policies(best, arrays.policy_shape, "policy").reshape(arrays.policy_shape)
    lower, best = _polished(arrays, start, best)

    # Each cell examined leaves one half in its place and puts the other at the end.
    cells = np.zeros((max_cells + 1, observations, actions, actions))
    ceilings = np.full(max_cells + 1, -np.inf)
    cells[0], ceilings[0], examined = np.eye(actions), np.inf, 0
    while examined < max_cells and len(live := np.flatnonzero(ceilings - lower > gap)):
        count = min(_BATCH, len(live), max_cells - examined)
        taken = live[np.argpartition(-ceilings[live], count - 1)[:count]]
        # Repeating cells keeps the batch at its compiled size.
        bounds = _bound_cells(arrays, start, cells[np.resize(taken, _BATCH)])
        upper, objective, halves = (np.asarray(x)[:count] for x in bounds)
        if objective.max() > lower:
            lower, best = _polished(arrays, start, cells[taken[objective.argmax()]].mean(axis=1))
        added = examined + 1 + np.arange(count)
        cells[taken], cells[added] = halves.swapaxes(0, 1)
        ceilings[taken] = ceilings[added] = np.fmin(upper, ceilings[taken])
        examined += count
    return Certificate(best, lower, float(ceilings.max(initial=lower)), examined)


def _polished(model: Tables, start: np.ndarray, policy: ArrayLike) -> tuple[float, np.ndarray]:
    end = _polish(standardised(model), start, policy, 1e-6)
    return float(start @ policy_values(model, end.policy)), np.asarray(end.policy)


_polish = jax.jit(polish)


def _bound_cell(model: Tables, start: Float[Array, " S"], cell: Float[Array, "O A A"]) -> _Bounds:
    """`cell[o, k]` is the k-th vertex of observation o's simplex."""
    centre = cell.mean(axis=1)
    matrix, rewards = bellman_system(model, model.emission @ centre)
    inverse = linalg.solve(matrix, jnp.eye(len(matrix)))
    value, visits = inverse @ rewards, start @ inverse
    offsets = cell - centre[:, None]
    gains = jnp.einsum("so,sa,oka->sok", model.emission, action_values(model, value), offsets)
    slopes = jnp.einsum("s,sok->ok", visits, gains)

    # With d the visits, J(p) - J(centre) = slopes(p) + d(p) @ drift(p) @ inverse @ gains(p). The
    # last term is linear in each of its two offsets, so vertices bound it.
    drift = jnp.einsum("so,oka,sat->sokt", model.emission, offsets, model.transition)
    coupling = jnp.einsum("sokt,tpl->sokpl", drift, jnp.einsum("tu,upl->tpl", inverse, gains))
    curvature = model.discount * coupling.max(axis=4).sum(axis=3).max(axis=2).sum(axis=1).max()
    expansion = start @ value + slopes.max(axis=1).sum() + curvature * _total_visits(model)
    upper = jnp.minimum(expansion, _relaxed_bound(model, start, cell, value))

    # Halve the edge along which the states' values change most.
    change = jnp.einsum("s,sokl->okl", visits, jnp.abs(gains[..., None] - gains[:, :, None]))
    length = jnp.abs(cell[:, :, None] - cell[:, None]).sum(axis=-1)
    score = (change + 1e-9 * reward_scale(model)) * length
    o, i, j = jnp.unravel_index(score.argmax(), score.shape)
    middle = (cell[o, i] + cell[o, j]) / 2
    halves = jnp.stack([cell.at[o, i].set(middle), cell.at[o, j].set(middle)])
    return _Bounds(upper, start @ value, halves)


def _relaxed_bound(
    model: Tables, start: Float[Array, " S"], cell: Float[Array, "O A A"], guess: Float[Array, " S"]
) -> Float[Array, ""]:
    def vertex_values(value: Array) -> Float[Array, "S O A"]:
        return jnp.einsum("so,sa,oka->sok", model.emission, action_values(model, value), cell)

    def improve(_: int, value: Array) -> Array:
        choice = jax.nn.one_hot(vertex_values(value).argmax(axis=2), cell.shape[1])
        state_policy = jnp.einsum("so,sok,oka->sa", model.emission, choice, cell)
        return linalg.solve(*bellman_system(model, state_policy))

    value = jax.lax.fori_loop(0, _POLICY_ITERATIONS, improve, guess)
    # The residual term makes the bound hold wherever policy iteration stopped.
    residual = jnp.max(vertex_values(value).max(axis=2).sum(axis=1) - value)
    return start @ value + jnp.maximum(residual, 0) * _total_visits(model)


def _total_visits(model: Tables) -> Float[Array, ""]:
    """`1 / (1 - discount)`, allowing for rows that rounding has left summing to more than one."""
    mass = model.transition.sum(axis=2).max() * model.emission.sum(axis=1).max()
    return 1 / jnp.maximum(1 - model.discount * mass, 0)


_bound_cells = jax.jit(jax.vmap(_bound_cell, (None, None, 0)))

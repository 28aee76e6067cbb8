"""The link regression, with statistics shared across pasts and across steps where they agree.

Each (step, window, action) keeps its own sums. The same regression is fitted to them alone, to
their total over the pasts, and to their total over the steps. A shared fit is trusted as far as
the cells' own fits differ from it by no more than their noise.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpoac.core.arithmetic import SHORT, matmul, short_sum
from jaxpoac.core.linalg import unbatched
from jaxpoac.core.trajectories import discounts
from jaxpoac.learn.provable.tabular.operators import RIDGE, Operators
from jaxpoac.learn.provable.tabular.sketches import WholeMix
from jaxpoac.learn.provable.tabular.window_model import Outcomes, WindowModel, rest_after

_PASTS_AGREE, _STEPS_AGREE = 1.0, 2.0
"""The misfits, in standard deviations, at which trust has gone.

Pasts are held to more, since they share their leverage too, and so are no longer tried apart.
"""


class LinkSums(NamedTuple):
    """Sums over groups of episodes, whose mix of observations has the features x."""

    gram: Float[Array, "H W A D D"]
    """Of `n x xᵀ`."""
    totals: Float[Array, "H W A D O+1"]
    """Of x times the count of each next observation, and then times the reward."""


class _Fit(NamedTuple):
    coefficients: Float[Array, "*cells D O+1"]
    root: Float[Array, "*cells D D"]
    """`root @ root.T` is the inverse of `RIDGE·I + gram`."""


def empty_sums(sketch: WholeMix, horizon: int) -> LinkSums:
    windows = sketch.windows
    shape = horizon, windows.count, windows.actions, sketch.size
    widths = sketch.size, windows.observations + 1
    return LinkSums(*(jnp.zeros((*shape, width), jnp.float32) for width in widths))


def add_group(
    links: LinkSums, group: Outcomes, mixes: Float[Array, "H Z O"], sketch: WholeMix
) -> LinkSums:
    features, weight = _features_and_weights(group, mixes, sketch)
    totals = jnp.concatenate([group.continuing, group.reward[..., None]], -1)
    return LinkSums(
        links.gram + (weight[..., None] * features)[..., None] * features[..., None, :],
        links.totals + features[..., None] * totals[..., None, :],
    )


def information_gained(
    root: Float[Array, "H W A D D"], group: Outcomes, mixes: Float[Array, "H Z O"], sketch: WholeMix
) -> Float[Array, "H W A"]:
    """The share of what is now known, at each cell's mix, that the latest group supplied."""
    features, weight = _features_and_weights(group, mixes, sketch)
    return weight * short_sum(short_sum(root * features[..., None], axis=-2) ** 2, axis=-1)


def shared_operators(
    links: LinkSums, model: WindowModel, discount: Float[Array, ""], sketch: WholeMix
) -> Operators:
    windows, own = sketch.windows, sketch.own()[None, :, None]
    gram, totals = links
    totals = totals.at[..., -1].set(model.in_units(totals[..., -1]))
    frequency, reward = model.means()
    untried = jnp.concatenate([frequency, reward[..., None]], -1)
    alone = fit = _fit(gram, totals, own, untried)
    barred, suspect = model.barred, model.suspect

    def misfit(shared: Float[Array, "H W A D O+1"]) -> tuple[Array, Array]:
        return _misfit(gram, alone, shared, own, frequency, barred)

    if windows.pasts > 1:

        def by_past(cells: Array) -> Array:
            return cells.reshape(len(cells), windows.pasts, -1, *cells.shape[2:])

        sums = by_past(gram).sum(axis=1), by_past(totals).sum(axis=1)
        shared = _fit(*sums, by_past(own)[:, 0], by_past(untried).mean(axis=1))
        shared = _Fit(*(jnp.tile(cells, (1, windows.pasts, 1, 1, 1)) for cells in shared))
        by_step, overall = misfit(shared.coefficients)
        trust = _trust(by_step, overall, _PASTS_AGREE)
        fit = _Fit(
            alone.coefficients + trust * (shared.coefficients - alone.coefficients),
            jnp.where(trust > 0.5, shared.root, alone.root),
        )

    # A task's first observation may say nothing, and the first windows are padded.
    later = (jnp.arange(len(gram)) >= max(windows.memory, 1))[:, None, None, None, None]
    sums = jnp.where(later, gram, 0), jnp.where(later, totals, 0)
    steady = _over_steps(*sums, own, untried, model, discount)
    steady = jnp.where(later, steady, alone.coefficients)
    by_step, overall = misfit(steady)
    trust = _trust(by_step, overall, _STEPS_AGREE)
    # Leverage stays with each step, so that every step is still looked at.
    coefficients = fit.coefficients + trust * (steady - fit.coefficients)
    flow = coefficients[..., :-1]
    reward = jnp.where(
        (barred | suspect)[..., None], own * reward[..., None], coefficients[..., -1]
    )
    ending = None if model.outcomes.endings is None else own - flow.sum(axis=-1)
    return Operators(flow, reward, fit.root, ending, model.allowed)


def _fit(
    gram: Float[Array, "*cells D D"],
    totals: Float[Array, "*cells D O+1"],
    own: Float[Array, "*cells D"],
    untried: Float[Array, "*cells O+1"],
) -> _Fit:
    """Ridge regression towards treating windows as states."""
    with_own = short_sum(gram * own[..., None, :], axis=-1)
    size = short_sum(with_own * own, axis=-1)[..., None]
    mean = jnp.where(size > 0, short_sum(totals * own[..., None], axis=-2) / size, untried)
    root = _inverse_root(gram)
    surprise = totals - with_own[..., None] * mean[..., None, :]
    change = _product(root, _product(root.mT, surprise))
    return _Fit(own[..., None] * mean[..., None, :] + change, root)


def _over_steps(
    gram: Float[Array, "H W A D D"],
    totals: Float[Array, "H W A D O+1"],
    own: Float[Array, "1 W 1 D"],
    untried: Float[Array, "H W A O+1"],
    model: WindowModel,
    discount: Float[Array, ""],
) -> Float[Array, "H W A D O+1"]:
    """One fit for all steps. Each step stores its rewards in its own way, which is undone first."""
    weight, offset, rest = (
        by_step[:, None, None, None]
        for by_step in (
            discounts(discount, len(gram)).clip(1e-20),
            model.in_units(model.origin - model.origin[0]),
            model.in_units(rest_after(discount, model.origin)),
        )
    )

    def after_endings(visits: Array, flows: Array) -> Array | float:
        return 0.0 if model.outcomes.endings is None else rest * (visits - flows.sum(axis=-1))

    visits = short_sum(gram * own[..., None, :], axis=-1)
    plain = (totals[..., -1] - after_endings(visits, totals[..., :-1])) / weight + offset * visits
    pooled = jnp.concatenate([totals[..., :-1].sum(axis=0), plain.sum(axis=0)[..., None]], -1)
    shared = _fit(gram.sum(axis=0), pooled, own[0], untried[-1]).coefficients[None]
    flow = jnp.broadcast_to(shared[..., :-1], totals[..., :-1].shape)
    reward = weight * (shared[..., -1] - offset * own) + after_endings(own, shared[..., :-1])
    return jnp.concatenate([flow, reward[..., None]], -1)


def _misfit(
    gram: Float[Array, "H W A D D"],
    alone: _Fit,
    shared: Float[Array, "H W A D O+1"],
    own: Float[Array, "1 W 1 D"],
    frequency: Float[Array, "H W A O"],
    barred: Bool[Array, "H W A"],
) -> tuple[Float[Array, " H"], Float[Array, ""]]:
    """How many standard deviations the cells' own fits are from `shared`, by step and in all."""
    gap = alone.coefficients - shared
    gap = gap.at[..., -1].set(jnp.where(barred[..., None], 0, gap[..., -1].clip(-1e6, 1e6)))
    found = (gap * _product(gram, gap)).sum(axis=(-2, -1))
    with_own = short_sum(gram * own[..., None, :], axis=-1)
    # A group's weight is its visits over the share of the window's observation.
    share = short_sum(with_own * own, axis=-1) / jnp.abs(with_own).sum(axis=-1).clip(1e-20)
    freedom = (gram.shape[-1] - RIDGE * (alone.root**2).sum(axis=(-2, -1))).clip(0)
    # The rewards' own noise is left out, which errs towards not sharing.
    variance = share * (1 - (frequency**2).sum(axis=-1))
    excess = (found - freedom * variance).sum(axis=(1, 2))
    spread = 2 * (freedom * variance**2).sum(axis=(1, 2)) + 1e-6
    return excess * jax.lax.rsqrt(spread), excess.sum() * jax.lax.rsqrt(spread.sum())


def _trust(by_step: Float[Array, " H"], overall: Float[Array, ""], most: float) -> Float[Array, ""]:
    """One step that differs spoils it for all, since steps not yet reached would agree."""
    return ((most - jnp.maximum(by_step.max() - 1, overall)) / 2).clip(0, 1)


def _features_and_weights(
    group: Outcomes, mixes: Float[Array, "H Z O"], sketch: WholeMix
) -> tuple[Float[Array, "H W 1 D"], Float[Array, "H W A"]]:
    """A weight is the group's size, times the action's observed frequency at the observation."""
    features = jnp.moveaxis(sketch.features(jnp.moveaxis(mixes, 0, -1)), -1, 0)[:, :, None]
    share = mixes.reshape(len(mixes), -1, 1)
    return features, jnp.where(share > 0, group.visits / share, 0)


def _inverse_root(gram: Float[Array, "*cells D D"]) -> Float[Array, "*cells D D"]:
    size = gram.shape[-1]
    identity = jnp.broadcast_to(jnp.eye(size, dtype=jnp.float32), gram.shape)
    # Float32 sums lose the ridge once they pass a million.
    matrix = gram + identity * (RIDGE + 2e-6 * (gram * identity).sum(axis=(-2, -1), keepdims=True))
    if size > SHORT:
        cells = matrix.reshape(-1, size, size)
        return jax.vmap(unbatched(_inverse_factor))(cells).reshape(matrix.shape).mT

    # Gram-Schmidt on all cells at once. A library would take the tiny matrices one by one.
    def eliminate(pivot: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        (matrix, root), place = pair, jnp.arange(size, dtype=jnp.int32)
        row, column = matrix[..., pivot, :], root[..., pivot]
        scale = jax.lax.rsqrt(row[..., pivot, None])
        later = jnp.where(jnp.broadcast_to(place > pivot, row.shape), row * scale, 0)
        change = jnp.where(jnp.broadcast_to(place == pivot, row.shape), scale - 1, -scale * later)
        return (
            matrix - later[..., None] * later[..., None, :],
            root + column[..., None] * change[..., None, :],
        )

    return jax.lax.fori_loop(0, size, eliminate, (matrix, identity))[1]


def _inverse_factor(matrix: Float[Array, "D D"]) -> Float[Array, "D D"]:
    lower = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    identity = jnp.eye(len(matrix), dtype=jnp.float32)
    return jax.lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)


def _product(left: Float[Array, "*cells I J"], right: Float[Array, "*cells J K"]) -> Array:
    if left.shape[-1] > SHORT:
        return matmul(left, right)
    return short_sum(left[..., None] * right[..., None, :, :], axis=-2)

"""The distance from the origin to a sum of polytopes, by Mehrotra's interior-point method.

With `corners[:, o, a]` the corners of polytope `o`, the linear program is

    minimise t  subject to  -t <= corners @ p <= t,  each p[o] a probability vector.

The simplex constraints and the slacks are eliminated by hand, which leaves one S x S Cholesky
factorisation an iteration.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core import linalg
from jaxpoac.core.pytrees import select

MAX_ITERATIONS = 30
_TARGET_WIDTH = 1e-11
_STEP_FRACTION = 0.995
_RIDGE = 1e-15


class Bracket(NamedTuple):
    """Bounds on the max-norm distance, each recomputed from its certificate."""

    upper: Float[Array, ""]
    weights: Float[Array, "O A"]
    lower: Float[Array, ""]
    direction: Float[Array, " S"]


class _Iterate(NamedTuple):
    """`primal` is `p`, then the slacks of the two bounds; `dual` holds their multipliers."""

    primal: Float[Array, " O*A+2*S"]
    distance: Float[Array, ""]
    dual: Float[Array, " O*A+2*S"]
    prices: Float[Array, "O 1"]


def bracket_distance(corners: Float[Array, "S O A"]) -> Bracket:
    states, groups, size = corners.shape
    largest = jnp.abs(corners).max(axis=2).sum(axis=1).max()
    scale = jnp.where(largest == 0, 1, largest)
    corners = corners / scale

    uniform = jnp.full((groups, size), 1 / size)
    image = _apply(corners, uniform)
    first = _Iterate(
        primal=jnp.concatenate([uniform.ravel(), 2 - image, 2 + image]),
        distance=jnp.float64(2),
        dual=jnp.concatenate([jnp.ones(uniform.size), jnp.full(2 * states, 0.5 / states)]),
        prices=-jnp.ones((groups, 1)),
    )

    def unfinished(carry: tuple[int, _Iterate, Bracket]) -> Array:
        count, _, best = carry
        return (count < MAX_ITERATIONS) & (best.upper - best.lower > _TARGET_WIDTH)

    def advance(carry: tuple[int, _Iterate, Bracket]) -> tuple[int, _Iterate, Bracket]:
        count, iterate, best = carry
        iterate = _step(corners, iterate)
        new = _certify(corners, iterate)
        # Comparisons with NaN are false, so a breakdown keeps the bounds already found.
        above = select(new.upper < best.upper, new[:2], best[:2])
        below = select(new.lower > best.lower, new[2:], best[2:])
        return count + 1, iterate, Bracket(*above, *below)

    trivial = Bracket(jnp.abs(image).max(), uniform, jnp.float64(0), jnp.zeros(states))
    best = jax.lax.while_loop(unfinished, advance, (0, first, trivial))[2]
    return best._replace(upper=best.upper * scale, lower=best.lower * scale)


def _apply(corners: Float[Array, "S O A"], weights: Float[Array, "O A"]) -> Float[Array, " S"]:
    return jnp.einsum("soa,oa->s", corners, weights)


def _project(corners: Float[Array, "S O A"], direction: Float[Array, " S"]) -> Float[Array, "O A"]:
    return jnp.einsum("soa,s->oa", corners, direction)


def _split(corners: Float[Array, "S O A"], stacked: Array) -> tuple[Array, Array, Array]:
    states = len(corners)
    on_weights, above, below = jnp.split(stacked, [corners[0].size, corners[0].size + states])
    return on_weights.reshape(corners.shape[1:]), above, below


def _certify(corners: Float[Array, "S O A"], iterate: _Iterate) -> Bracket:
    weights = _split(corners, iterate.primal)[0]
    weights = weights / weights.sum(axis=1, keepdims=True)
    _, above, below = _split(corners, iterate.dual)
    direction = (below - above) / jnp.abs(below - above).sum()
    lower = -_project(corners, direction).max(axis=1).sum()
    return Bracket(jnp.abs(_apply(corners, weights)).max(), weights, lower, direction)


def _step(corners: Float[Array, "S O A"], iterate: _Iterate) -> _Iterate:
    """One predictor-corrector step; `d_` marks the parts of a Newton direction."""
    primal, distance, dual, prices = iterate
    weights, slack_above, slack_below = _split(corners, primal)
    costs, above, below = _split(corners, dual)
    image = _apply(corners, weights)
    error_above, error_below = distance - image - slack_above, distance + image - slack_below
    error_costs = _project(corners, above - below) - prices - costs

    # Centring each polytope on its weighted mean keeps every `p[o]` summing to one.
    scaling = weights / costs
    total = scaling.sum(axis=1, keepdims=True)
    means = jnp.sum(corners * scaling / total, axis=2, keepdims=True)
    centred = corners - means
    ratio_above, ratio_below = slack_above / above, slack_below / below
    ratio = ratio_above + ratio_below
    tilt, stiffness = (ratio_above - ratio_below) / ratio, jnp.sum(4 / ratio)
    normal = jnp.einsum("soa,toa->st", centred * scaling, centred)
    diagonal = ratio_above * ratio_below / ratio + _RIDGE * len(corners) * jnp.diag(normal)
    normal = normal + jnp.diag(diagonal) + jnp.outer(tilt, tilt) / stiffness

    def newton(change: Array) -> _Iterate:
        """The direction that moves `primal * dual` by `change`, to first order."""
        for_weights, for_above, for_below = _split(corners, change / dual)
        for_above, for_below = for_above - error_above, for_below - error_below
        free = for_weights - scaling * error_costs
        excess = (jnp.sum(free + weights, axis=1, keepdims=True) - 1) / total
        free = free - scaling * excess
        pull = jnp.sum(2 * (for_above + for_below) / ratio + above + below) - 1
        mixed = (ratio_below * for_above - ratio_above * for_below) / ratio
        d_gap = linalg.solve(normal, mixed + _apply(corners, free) + tilt * pull / stiffness)

        d_distance = (pull - tilt @ d_gap) / stiffness
        d_sum = (2 * (for_above + for_below) - 4 * d_distance) / ratio - tilt * d_gap
        d_above, d_below = (d_sum + d_gap) / 2, (d_sum - d_gap) / 2
        turn = _project(centred, d_gap)
        d_weights = free - scaling * turn
        d_slacks = [
            for_above + error_above - ratio_above * d_above,
            for_below + error_below - ratio_below * d_below,
        ]
        return _Iterate(
            primal=jnp.concatenate([d_weights.ravel(), *d_slacks]),
            distance=d_distance,
            dual=jnp.concatenate([(turn + excess + error_costs).ravel(), d_above, d_below]),
            prices=_project(means, d_gap) - excess,
        )

    def move(direction: _Iterate, fraction: float) -> _Iterate:
        forward = 1 / jnp.maximum(1, jnp.max(-direction.primal / primal) / fraction)
        backward = 1 / jnp.maximum(1, jnp.max(-direction.dual / dual) / fraction)
        lengths = _Iterate(forward, forward, backward, backward)
        return jax.tree.map(lambda x, length, dx: x + length * dx, iterate, lengths, direction)

    products = primal * dual
    predictor = newton(-products)
    predicted = move(predictor, 1.0)
    centre = products.mean() * (predicted.primal @ predicted.dual / products.sum()) ** 3
    return move(newton(centre - products - predictor.primal * predictor.dual), _STEP_FRACTION)

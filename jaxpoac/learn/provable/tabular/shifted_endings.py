"""The favourite candidate where episodes end and every step pays a large constant.

The zeros after an ending then set the unit of reward, and what an ending forfeits sets the noise.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.masks import only_legal
from jaxpoac.core.trajectories import discounts
from jaxpoac.learn.provable.endings import by_chance, shift_dwarfs
from jaxpoac.learn.provable.tabular.window_model import WindowModel, cautious_values, rest_after
from jaxpoac.memory.windows import Windows

# Sums that held the forfeits leave errors of this size, relative to the constant.
_ROUNDING = 2e-5
# Certain endings only coarsen the unit, so the searches bear a constant this many times larger.
_WITHOUT_NOISE = 8.0


def favourite_scores(
    scores: Float[Array, "H W A"],
    model: WindowModel,
    discount: Float[Array, ""],
    windows: Windows,
    onward: Float[Array, "W A O"] | float = 1.0,
) -> Float[Array, "H W A"]:
    """`scores` or, if the constant has drowned them, action values in the live rewards' own unit.

    Endings that a window and an action make certain keep their cost, and those that fall by chance
    have none. Any others leave `scores` as they are. Evaluation uses the true returns.
    """
    if model.outcomes.endings is None:
        return scores
    visits, ends = model.outcomes.visits, model.outcomes.endings.sum(axis=-1).astype(jnp.float32)
    hazard = ends.sum(axis=(1, 2), keepdims=True) / visits.sum(axis=(1, 2), keepdims=True).clip(1)
    excess, variance = ends - hazard * visits, hazard * (1 - hazard) * visits
    # An action's effect can show in its total over the windows, and in none of them alone.
    chance = by_chance(excess, variance) & by_chance(excess.sum(axis=1), variance.sum(axis=1))
    certain = ((ends == 0) | (ends == visits)).all() & (variance.sum() > 0)

    paid = model.outcomes.reward - ends * rest_after(discount, model.origin)[:, None, None]
    means, tried = paid / visits.clip(1), visits > 0
    top = means.max(axis=(1, 2), where=tried, initial=-jnp.inf)
    top = jnp.where(tried.any(axis=(1, 2)), top, 0)
    means = jnp.where(tried, means - top[:, None, None], 0)
    weights = discounts(discount, len(top))
    level = model.origin + top / weights.clip(1e-20)

    def centred(origin: Float[Array, " H"]) -> WindowModel:
        reward = means * visits + ends * rest_after(discount, origin)[:, None, None]
        bounds = jnp.stack([means.min(axis=(1, 2)), means.max(axis=(1, 2))])
        outcomes = model.outcomes._replace(reward=reward)
        return model._replace(outcomes=outcomes, origin=origin, bounds=bounds)

    ranges = -means.min(axis=(1, 2), where=~centred(0 * level).barred, initial=0)
    ranges = jnp.where(ranges > _ROUNDING * jnp.abs(weights * level), ranges, 0)
    drowned = chance & shift_dwarfs(weights * level, ranges)
    drowned |= certain & shift_dwarfs(weights * level, _WITHOUT_NOISE * ranges)
    planned = centred(jnp.where(certain, level, 0))
    values = only_legal(cautious_values(planned, windows, onward), planned.prudent)
    # A policy file holds these scores, so they stay finite.
    return jnp.where(drowned, values.clip(jnp.finfo(jnp.float32).min), scores)

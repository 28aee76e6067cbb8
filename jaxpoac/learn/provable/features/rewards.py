"""Rewards in the units that the feature search plans in, whatever their shift and penalties."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import sum_by_cell
from jaxpoac.core.octaves import OCTAVES, in_gap, octaves_reached
from jaxpoac.core.trajectories import discounts
from jaxpoac.learn.provable.endings import by_chance, shift_dwarfs
from jaxpoac.learn.provable.features.slots import LARGEST
from jaxpoac.learn.provable.tabular.window_model import BARRED, rest_after

_GAP = 2
"""How many empty octaves set a penalty apart."""
_ROUNDING = 4e-7


class ScaledRewards(NamedTuple):
    """A value in these rewards is `offset + unit * value` in the environment's."""

    reward: Float[Array, "H J m"]
    """Discounted, and zero in the groups that are not filled yet."""
    penalised: Bool[Array, "H J m"]
    offset: Float[Array, ""]
    unit: Float[Array, ""]
    """The steps' ranges, summed without the largest penalties. Zero until two rewards differ."""


def scale_rewards(
    reward: Float[Array, "H J m"],
    action: Int[Array, "H J m"],
    actions: int,
    features: Float[Array, "H J m d"],
    ended: Bool[Array, "H J m 2"] | None,
    present: Bool[Array, " J"],
    discount: Float[Array, ""],
) -> ScaledRewards:
    """`ended` says whether a sample's episode was over before its step, and after."""
    weights = discounts(discount, len(reward))
    filled = jnp.broadcast_to(present[None, :, None], reward.shape)
    live = filled if ended is None else filled & ~ended[..., 0]
    penalised = penalties(reward, action, actions, live)
    origin = jnp.where(live.any(axis=(1, 2)), _greatest(reward, live), 0)
    reward = weights[:, None, None] * (reward - origin[:, None, None])
    unit, offsets = _ranges(reward, filled & ~penalised).sum(), weights * origin

    if ended is not None:
        ranges, last = _ranges(reward, live & ~penalised), live & ended[..., 1]
        usual = _mean(reward, live & ~penalised)
        dwarfed = shift_dwarfs(offsets + usual, ranges)
        ignored = dwarfed & _end_by_chance(last, live, action, actions, features)
        # Charged to the step that causes it, what an ending forfeits is one more penalty.
        # Left to the later steps, it would have to pass through the critics' fit.
        forfeit = jnp.where(last, rest_after(discount, origin)[:, None, None], 0)
        charged = jnp.where(live, reward + jnp.where(ignored, -usual[:, None, None], forfeit), 0)
        undiscounted = charged / weights[:, None, None].clip(1e-20)
        costly = penalties(undiscounted, action, actions, live) | penalised
        reward = jnp.where(dwarfed, charged, reward)
        penalised = jnp.where(dwarfed, costly, penalised)
        unit = jnp.where(dwarfed, _ranges(charged, live & ~costly).sum(), unit)
        lasting = _mean(live.astype(jnp.float32), filled)
        offsets = jnp.where(ignored, (offsets + usual) * lasting, offsets)

    reward = _softened(reward, penalised, live, weights, unit)
    # A penalty that later rewards could repay must count, or optimism would never outweigh it.
    repayable = penalised & (reward > -BARRED * unit)
    unit += jnp.where(repayable, -reward, 0).max()
    reward = jnp.where(filled, reward, 0) / jnp.where(unit > 0, unit, 1)
    return ScaledRewards(reward, penalised, offsets.sum(), unit)


def penalties(
    reward: Float[Array, "H J m"],
    action: Int[Array, "H J m"],
    actions: int,
    counted: Bool[Array, "H J m"],
) -> Bool[Array, "H J m"]:
    """The rewards that lie several times further below their step's greatest than the rest do.

    At every step some action must mostly avoid them. Otherwise they are the task's usual rewards,
    and the rest are its prize.
    """
    top = _greatest(reward, counted)[:, None, None]
    depth = jnp.where(counted & (top - reward > _ROUNDING * jnp.abs(top)), top - reward, 0)
    octave, cells = octaves_reached(depth), OCTAVES + 1
    cell = (action * cells + octave).reshape(len(reward), -1)
    counts = sum_by_cell(counted.astype(jnp.int32).reshape(cell.shape), cell, (actions, cells))
    within = counts.cumsum(axis=-1, dtype=jnp.int32)
    avoided = (2 * within > within[..., -1:]).any(axis=1) | ~counted.any(axis=(1, 2))[:, None]
    # Octave 0 holds the greatest rewards themselves, which give no scale to compare with.
    occupied = counts.any(axis=(0, 1)).at[0].set(False)
    above = jax.lax.cumsum(occupied.astype(jnp.int32), reverse=True) - occupied.astype(jnp.int32)
    crowded = in_gap(above, _GAP) > 0
    edge = avoided.all(axis=0) & occupied & ~crowded
    return octave > jnp.where(edge.any(), edge.argmax().astype(jnp.int32), cells)


def _softened(
    reward: Float[Array, "H J m"],
    penalised: Bool[Array, "H J m"],
    live: Bool[Array, "H J m"],
    weights: Float[Array, " H"],
    unit: Float[Array, ""],
) -> Float[Array, "H J m"]:
    """Shrink all penalties by one factor, while the least still outweighs every usual reward.

    A fit leaks a small share of a penalty into the windows where that action is safe.
    """
    least = (-reward / weights[:, None, None].clip(1e-20)).min(where=penalised, initial=jnp.inf)
    frequency = penalised.sum(dtype=jnp.float32) / live.sum(dtype=jnp.float32)
    enough = BARRED * unit / frequency
    return jnp.where(penalised & (unit > 0) & (least > enough), reward * (enough / least), reward)


def _end_by_chance(
    last: Bool[Array, "H J m"],
    live: Bool[Array, "H J m"],
    action: Int[Array, "H J m"],
    actions: int,
    features: Float[Array, "H J m d"],
) -> Bool[Array, ""]:
    """Whether endings follow neither the action, nor the features, nor the round's policy."""
    hazard = _mean(last.astype(jnp.float32), live)[:, None, None]
    excess = jnp.where(live, last.astype(jnp.float32) - hazard, 0)
    variance = jnp.where(live, hazard * (1 - hazard), 0)
    taken = jax.nn.one_hot(action, actions, dtype=jnp.float32)
    rows = features.clip(-LARGEST, LARGEST) / LARGEST
    rows = jnp.concatenate([rows, jnp.ones_like(rows[..., :1])], axis=-1)

    def by_action(terms: Float[Array, "H J m"], rows: Array) -> Float[Array, "H A d+1"]:
        return jnp.einsum("hjma,hjmd->had", taken * terms[..., None], rows, precision="highest")

    unrelated = by_chance(by_action(excess, rows), by_action(variance, rows**2))
    return unrelated & by_chance(excess.sum(axis=2), variance.sum(axis=2))


def _mean(values: Float[Array, "H J m"], counted: Bool[Array, "H J m"]) -> Float[Array, " H"]:
    return jnp.where(counted.any(axis=(1, 2)), values.mean(axis=(1, 2), where=counted), 0)


def _greatest(values: Float[Array, "H J m"], counted: Bool[Array, "H J m"]) -> Float[Array, " H"]:
    return values.max(axis=(1, 2), where=counted, initial=-jnp.inf)


def _ranges(values: Float[Array, "H J m"], counted: Bool[Array, "H J m"]) -> Float[Array, " H"]:
    return (_greatest(values, counted) + _greatest(-values, counted)).clip(0)

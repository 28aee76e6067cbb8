"""The grid search on a log: the policy whose least feasible value is greatest."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.exact.candidates import classes_from_models
from jaxpoac.learn.provable.losses.bellman import residual_sums
from jaxpoac.learn.provable.losses.radii import normal_quantile, within_radius
from jaxpoac.learn.provable.tallies import Tallies
from jaxpoac.logs.log import Log, joined_codes
from jaxpoac.logs.logger import estimated_logger
from jaxpoac.logs.planning import Planned
from jaxpoac.logs.symbols import coded
from jaxpoac.logs.target import aligned
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy

_DELTA, _LEAST_ROWS, _MOST_PASTS = 0.05, 100, 32


def pessimistic_choice(log: Log, models: list[Any], memory: int) -> Planned:
    """A pair is feasible while its mean Bellman error is near zero after each kind of last step.

    The policies are the models' best, and the critics their links under each model.
    """
    first, horizon = models[0], models[0].horizon
    if log.observation.real or horizon > log.horizon:
        raise InputError("`candidates` need discrete observations, and episodes of the `horizon`.")
    policies, critics = map(np.asarray, classes_from_models(models, memory))
    windows = Windows(first.observations, first.actions, memory)
    log, target = aligned(log, TablePolicy(policies[0], windows), first.names)
    steps, seen = coded(log), np.asarray(target.observations)[log.observation.codes]
    behaviour = estimated_logger(steps).probability if log.probability is None else log.probability
    window = np.zeros_like(seen)
    for lag in range(memory, 0, -1):
        pair = (log.shifted(own, -lag).clip(1) - 1 for own in (seen, steps.action))
        window = (window * windows.observations + next(pair)) * windows.actions + next(pair)
    window = window * windows.observations + seen

    past = joined_codes(*(log.shifted(own, -1) for own in (steps.action, steps.coarse, seen)))
    rows = np.bincount(past)
    common = (rows >= _LEAST_ROWS) & (np.argsort(np.argsort(-rows)) < _MOST_PASTS)
    past = joined_codes((past + 1) * common[past])
    kept = (log.step < horizon) & ((log.left > 0) | (log.step == horizon - 1))
    shape = horizon, past.max() + 1, windows.count, windows.actions, windows.observations
    size = 48 * np.prod(shape) + 16 * shape[1] * len(critics) * (len(policies) + np.prod(shape[2:]))
    check_fits("The grid", size, "Use fewer `candidates`, or lower `memory`.")
    cell = np.ravel_multi_index(
        [own[kept] for own in (log.step, past, window, steps.action, np.roll(seen, -1))], shape
    )

    def tallies(weight: Float[np.ndarray, " T"]) -> Tallies:
        sums = (
            np.bincount(cell, (weight * log.reward**power)[kept], np.prod(shape))
            for power in range(3)
        )
        count, reward, squares = (np.float32(own).reshape(shape) for own in sums)
        return Tallies(count, reward, squares.sum(axis=-1))

    both = tallies(1 / behaviour), tallies(1 / behaviour**2)
    alive = np.asarray(
        _feasible(
            policies,
            critics,
            *both,
            np.float32(np.bincount(past[kept], minlength=shape[1])),
            first.discount,
            windows,
        )
    )
    # A policy whose action was never logged in some window meets no test there.
    taken = np.zeros((windows.count, windows.actions), bool)
    taken[window, steps.action] = True
    untried = ~taken & (np.bincount(window, minlength=windows.count) >= _LEAST_ROWS)[:, None]
    alive = alive & ~(policies * untried).any(axis=(1, 2, 3))[:, None]
    if not alive.any():
        raise InputError(
            "The log rules out every pair, so no model in `candidates` explains it, or none has "
            "links. Add others, or leave `candidates` out."
        )
    values = (
        critics[:, 0] @ np.bincount(window[log.starts], minlength=windows.count) / len(log.lengths)
    )
    least = np.where(alive.any(axis=1), np.where(alive, values, np.inf).min(axis=1), -np.inf)
    facts = {"pairs": alive.size, "survivors": int(alive.sum()), "pessimistic_value": least.max()}
    return Planned(TablePolicy(policies[least.argmax()], windows), first.names, facts)


@jax.jit
def _feasible(
    policies: Float[Array, "P H W A"],
    critics: Float[Array, "G H W"],
    weighted: Tallies,
    twice_weighted: Tallies,
    rows: Float[Array, " Z"],
    discount: Float[Array, ""],
    windows: Windows,
) -> Bool[Array, "P G"]:
    """The tallies are `[H,Z,...]`, by step and past, over the logger's chance and its square."""
    now = critics.transpose(1, 2, 0)
    later = discount * jnp.pad(now[1:], ((0, 1), (0, 0), (0, 0)))

    def add(sums: Array, step: tuple) -> tuple[Array, None]:
        probs, *pair, now, later = step
        kernel = jax.vmap(lambda own: residual_sums(own, now, later, windows))
        probs = probs.reshape(1, len(probs), -1)
        moments = [matmul(probs ** (order + 1), kernel(pair[order])[order]) for order in (0, 1)]
        return sums + jnp.stack(moments), None

    zeros = jnp.zeros((2, len(rows), len(policies), len(critics)), jnp.float32)
    steps = policies.swapaxes(0, 1), weighted, twice_weighted, now, later
    means = jax.lax.scan(add, zeros, steps)[0] / rows.clip(2)[None, :, None, None]
    multiple = normal_quantile(jnp.log(2 * len(rows) / _DELTA))
    rounding = 1e-5 * jnp.abs(critics).max(axis=(1, 2))
    passes = jax.vmap(within_radius, (0, 0, 0, None, None))(
        *means, rows.clip(2), multiple, rounding
    )
    return (passes | (rows < _LEAST_ROWS)[:, None, None]).all(axis=0)

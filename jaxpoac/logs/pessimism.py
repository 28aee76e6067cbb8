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
    """The policies are the models' best, and the critics their links under each model."""
    first = models[0]
    if log.observation.real or first.horizon > log.horizon:
        raise InputError("`candidates` need discrete observations, and episodes of the `horizon`.")
    policies, critics = map(np.asarray, classes_from_models(models, memory))
    windows = Windows(first.observations, first.actions, memory)
    log, target = aligned(log, TablePolicy(policies[0], windows), first.names)
    seen = np.asarray(target.observations)[log.observation.codes]
    window, action = np.zeros_like(seen), log.action.codes
    for lag in range(memory, 0, -1):
        earlier, taken = (log.shifted(own, -lag).clip(1) - 1 for own in (seen, action))
        window = (window * windows.observations + earlier) * windows.actions + taken
    window = window * windows.observations + seen

    tallied = _tallied(log, window, windows, critics.shape[1], len(critics) * len(policies))
    alive = np.asarray(_feasible(policies, critics, tallied, first.discount, windows))
    # A policy whose action was never logged in some window meets no test there.
    counts = np.zeros((windows.count, windows.actions))
    np.add.at(counts, (window, action), 1)
    untried = (counts == 0) & (counts.sum(axis=1, keepdims=True) >= _LEAST_ROWS)
    if not (alive := alive & ~(policies * untried).any(axis=(1, 2, 3))[:, None]).any():
        raise InputError(
            "The log rules out every pair, so no model in `candidates` explains it, or none has "
            "links. Add others, or leave `candidates` out."
        )
    starts = np.bincount(window[log.starts], minlength=windows.count) / len(log.lengths)
    least = np.where(alive, critics[:, 0] @ starts, np.inf).min(axis=1)
    least = np.where(alive.any(axis=1), least, -np.inf)
    facts = {"pairs": alive.size, "survivors": int(alive.sum()), "pessimistic_value": least.max()}
    return Planned(TablePolicy(policies[least.argmax()], windows), first.names, facts)


def _tallied(log: Log, window: np.ndarray, windows: Windows, horizon: int, pairs: int) -> tuple:
    """`[H,2,Z,...]`, by step, ending and last event: over the logger's chance, and its square.

    Then the rows after each of the Z events.
    """
    steps, seen = coded(log), window % windows.observations
    behaviour = estimated_logger(steps).probability if log.probability is None else log.probability
    past = joined_codes(*(log.shifted(own, -1) for own in (steps.action, steps.coarse, seen)))
    rows = np.bincount(past)
    common = (rows >= _LEAST_ROWS) & (np.argsort(np.argsort(-rows)) < _MOST_PASTS)
    past = joined_codes((past + 1) * common[past])
    shape = horizon, 2, past.max() + 1, windows.count, windows.actions, windows.observations
    size = 48 * np.prod(shape) + 64 * shape[2] * (pairs + pairs ** (2 / 3) * np.prod(shape[3:]))
    check_fits("The grid", size, "Use fewer `candidates`, or lower `memory`.")
    kept = (log.step < horizon) & ((log.left > 0) | log.ends | (log.step == horizon - 1))
    columns = log.step, log.ends, past, window, steps.action, np.roll(seen, -1)
    cell, reward = np.ravel_multi_index([own[kept] for own in columns], shape), log.reward[kept]

    def tallies(weight: Float[np.ndarray, " R"]) -> Tallies:
        sums = (np.bincount(cell, weight * reward**power, np.prod(shape)) for power in range(3))
        count, paid, squares = (jnp.float32(own).reshape(shape) for own in sums)
        return Tallies(count, paid, squares.sum(axis=-1))

    rows = np.bincount(past[kept], minlength=shape[2])
    return tallies(1 / behaviour[kept]), tallies(behaviour[kept] ** -2), jnp.float32(rows.clip(2))


@jax.jit
def _feasible(
    policies: Array, critics: Array, tallied: tuple, discount: Array, windows: Windows
) -> Bool[Array, "P G"]:
    """Whether a pair's mean Bellman error is near zero after each kind of last event."""
    weighted, twice_weighted, rows = tallied
    now = critics.transpose(1, 2, 0)
    later = discount * jnp.pad(now[1:], ((0, 1), (0, 0), (0, 0)))

    def add(sums: Array, step: tuple) -> tuple[Array, None]:
        probs, *pair, now, later = step
        by_past = jax.vmap(lambda own, later: residual_sums(own, now, later, windows), (0, None))
        # Nothing follows an end.
        found = [jax.vmap(by_past)(own, jnp.stack([later, 0 * later])) for own in pair]
        probs = probs.reshape(1, len(probs), -1)
        moments = [matmul(probs ** (k + 1), found[k][k].sum(axis=0)) for k in (0, 1)]
        return sums + jnp.stack(moments), None

    zeros = jnp.zeros((2, len(rows), len(policies), len(critics)), jnp.float32)
    steps = policies.swapaxes(0, 1), weighted, twice_weighted, now, later
    mean, square = jax.lax.scan(add, zeros, steps)[0] / rows[None, :, None, None]
    multiple = normal_quantile(jnp.log(2 * len(rows) / _DELTA))
    rounding = 1e-5 * jnp.abs(critics).max(axis=(1, 2))
    test = jax.vmap(within_radius, (0, 0, 0, None, None))
    passes = test(mean, square, rows, multiple, rounding)
    return (passes | (rows < _LEAST_ROWS)[:, None, None]).all(axis=0)

"""The estimate by a fitted model, and how far each episode pulls it.

An episode's pull is its score, times the inverse of the Fisher information, times the value's
gradient. That is what refitting on a resample would give, to first order.
"""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.core.compiling import QuickProgram
from jaxpoac.logs import hidden
from jaxpoac.logs.drift import check_steady
from jaxpoac.logs.fitting import Fitted
from jaxpoac.logs.hidden import Lanes, Laws
from jaxpoac.logs.intervals import Influenced
from jaxpoac.logs.model_values import valued
from jaxpoac.logs.target import Target

_TURNS = 60
"""Of conjugate gradients, at most."""


def modelled_value(
    model: Fitted, target: Target, horizon: int, discount: float, key: PRNGKeyArray
) -> Influenced:
    steps, log, rows = model.steps, model.steps.log, np.asarray(model.lanes.row)
    discounts = discount ** np.arange(horizon)
    value, (slopes, by_mean), variance = valued(model, target, discounts, key)
    # Another log might have favoured another start, which no first-order pull shows.
    others = [valued(model._replace(tables=own), target, discounts, key) for own in model.rivals]
    variance += sum((own.value - value) ** 2 for own in others) / max(2 * len(others), 1)
    slopes = slopes._replace(logger=jnp.zeros_like(model.tables.logger))
    scale = max(float(np.abs(own).max()) for own in slopes) or 1.0
    slopes = jax.tree.map(lambda own: own / scale, slopes)
    pulls, beliefs, unexplained = _pulls(_TURNS, model.tables, model.prior, model.lanes, slopes)
    influence = scale * np.bincount(log.episode[rows[rows >= 0]], np.asarray(pulls)[rows >= 0])
    # A reward also pulls the mean of its level.
    level = np.ravel_multi_index((steps.action, steps.level), by_mean.shape)
    surprise = (log.reward - model.outcomes.means.ravel()[level]) / np.bincount(level)[level]
    influence += np.bincount(log.episode, by_mean.ravel()[level] * surprise)
    facts = {"states": model.states, "logger_saw_state": model.saw_state}
    variance += scale**2 * float(unexplained)
    # The pulls sum to a step of Newton's method, which EM and the prior stopped short of.
    found = Influenced(float(value + influence.sum()), influence, facts, variance)
    tables = jax.tree.map(np.float64, model.tables)
    goes_on = hidden.transitions(tables, model.outcomes).sum(axis=2)
    beliefs = np.asarray(beliefs)[rows >= 0][np.argsort(rows[rows >= 0])]
    by_state = hidden.mean_rewards(tables, model.outcomes), (1 - goes_on) * log.ends.any()
    foreseen = [np.average(own[steps.action], axis=1, weights=beliefs) for own in by_state]
    check_steady(log, np.stack(foreseen), found)
    return found


@QuickProgram
def _pulls(
    turns: int, tables: Laws, prior: Laws, chunks: Lanes, slopes: Laws
) -> tuple[Float[Array, "chunks L N"], Float[Array, "chunks L N S"], Float[Array, ""]]:
    """Each step's pull and belief, and the variance where only the prior holds the model."""
    counts = hidden.over_chunks(functools.partial(hidden.expected_counts, tables), chunks)[0]
    level = jax.tree.map(jnp.zeros_like, tables)
    damping = jax.tree.map(lambda table, own: table + own + 1e-6, tables, prior)
    damped = functools.partial(jax.tree.map, operator.mul, damping)

    def scores(lanes: Lanes) -> Any:
        def logs(tilts: Laws) -> Float[Array, "L N"]:
            return hidden.filtered(hidden.tilted(tables, tilts), lanes).whole

        return jax.linearize(logs, level)[1]

    def informed(tilts: Laws) -> Laws:
        def of_chunk(lanes: Lanes) -> Laws:
            return jax.linear_transpose(own := scores(lanes), level)(own(tilts))[0]

        return optax.tree.add(hidden.over_chunks(of_chunk, chunks), damped(tilts))

    def rescaled(tilts: Laws) -> Laws:
        return optax.tree.div(tilts, optax.tree.add(counts, damping))

    tilts = jax.scipy.sparse.linalg.cg(informed, slopes, tol=0.01, maxiter=turns, M=rescaled)[0]
    pulls = jax.lax.map(lambda lanes: scores(lanes)(tilts), chunks)
    beliefs = jax.lax.map(lambda lanes: hidden.filtered(tables, lanes).belief, chunks)
    return pulls, beliefs, jnp.asarray(optax.tree.vdot(tilts, damped(tilts)))

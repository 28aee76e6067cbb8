"""A fitted model as tables like any other."""

import logging
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxpoac.core.checks import checked_discount
from jaxpoac.logs import hidden
from jaxpoac.logs.evaluation import horizon_for
from jaxpoac.logs.fitting import Fitted, fitted
from jaxpoac.logs.log import Log, check_log
from jaxpoac.logs.logger import estimated_logger
from jaxpoac.logs.symbols import coded
from jaxpoac.models.tabular import Tabular, make_tabular

SAW_STATE = "The logger seems to have seen the hidden state, and the model allows for that."


def fit_model(
    log: Log,
    key: PRNGKeyArray,
    *,
    states: int | None = None,
    horizon: int | None = None,
    discount: float = 1.0,
) -> Tabular:
    """A tabular model of where the log was recorded. Real observations become symbols.

    Args:
        log: From `load_log`.
        key: A JAX random key.
        states: How many are hidden. By default, the fewest that do well on held-out episodes.
        horizon: By default the longest episode's steps, or none if `discount` is below 1.
        discount: The weight of each step's reward against the last one's.

    Examples:
        >>> log = jaxpoac.load_log(jaxpoac.play(jaxpoac.load("tiger", horizon=32), None))
        >>> jaxpoac.fit_model(log, jax.random.key(0), states=2).transition.shape
        (2, 3, 2)
    """
    span = terms(check_log(log), horizon, discount)
    if (fit := fit_log(log, key, states, frugal=True)).saw_state:
        logging.getLogger("jaxpoac").warning(SAW_STATE)
    return as_tabular(fit, *span)


def terms(log: Log, horizon: int | None, discount: float) -> tuple[int | None, float]:
    """The horizon and the discount of a model or a plan."""
    endless = (discount := checked_discount(discount)) < 1 and horizon is None
    return None if endless else horizon_for(log, horizon, discount), discount


def fit_log(log: Log, key: PRNGKeyArray, states: int | None, frugal: bool) -> Fitted:
    return fitted(steps := coded(log), estimated_logger(steps), key, states, frugal)


def as_tabular(fit: Fitted, horizon: int | None, discount: float) -> Tabular:
    """Where episodes end, a last state holds those that have, and pays nothing."""
    tables, count = jax.tree.map(np.float64, fit.tables), fit.states
    moves: Any = hidden.transitions(tables, fit.outcomes)[:, :count, :count].swapaxes(0, 1)
    reward: Any = hidden.mean_rewards(tables, fit.outcomes)[:, :count].T
    start, emission = tables.start[0, :count], tables.emission[:, :count]
    actions, symbols = reward.shape[1], fit.steps.symbols
    # No plan may lean on an action that was never logged, so it costs more than anything gains.
    most = np.abs(fit.steps.log.reward).max() * (horizon or 1 / (1 - discount))
    reward[:, np.bincount(fit.steps.action, minlength=actions) == 0] = -2 * most - 1e-9
    if len(emission) == 1:
        emission = emission[0]
    elif fit.steps.symbol[0] == 0:
        emission = emission[1:]
    else:
        # Emissions by action begin with observation 0, so here a state holds the last action.
        arrival = np.eye(actions + 1)[1:, :, None] * moves[:, :, None]
        moves = np.tile(arrival.reshape(count, actions, -1), (actions + 1, 1, 1))
        start, reward = np.pad(start, (0, actions * count)), np.tile(reward, (actions + 1, 1))
        emission = emission.reshape(-1, symbols)
    if fit.outcomes.ends.any():
        moves = np.pad(moves, ((0, 1), (0, 0), (0, 1)))
        moves[..., -1] = (1 - moves.sum(axis=2)).clip(0)
        start, reward = np.pad(start, (0, 1)), np.pad(reward, ((0, 1), (0, 0)))
        emission = np.insert(emission, emission.shape[-2], np.eye(symbols)[0], axis=-2)
    moves, emission, start = (law / law.sum(-1, keepdims=True) for law in (moves, emission, start))
    names = fit.steps.log.names
    return make_tabular(
        moves, emission, reward, start, discount=discount, horizon=horizon, names=names
    )

"""Choosing on held-out episodes how many states a model has, and whether the logger saw them."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jaxpoac.core.errors import check_count, check_fits
from jaxpoac.core.pytrees import take
from jaxpoac.logs import em, hidden
from jaxpoac.logs.hidden import Lanes, Laws, Payouts, normalised
from jaxpoac.logs.logger import Logger
from jaxpoac.logs.symbols import Coded

_LADDER = (1, 2, 2, 3, 3, 4, 4, 4), (5, 6, 6, 7, 8, 8), (12, 16, 16), (24,), (48,), (80,), (128,)
"""The states of each start. Those of a rung are fitted together, padded to the last."""
_STARTS, _TURNS, _POLISHING, _RIVALS = 6, 300, 100, 2
_PRIOR = 0.1
"""The rows that each law is taken to have seen, spread evenly."""


class Attempt(NamedTuple):
    tables: Laws
    prior: Laws
    whole: Float[np.ndarray, " lanes"]
    acted: Float[np.ndarray, " lanes"]
    """The log-likelihood of each held-out lane, and that of its actions."""

    @property
    def states(self) -> int:
        """Any further ones are padding."""
        return int(np.count_nonzero(self.prior.start[0]))


class Fitted(NamedTuple):
    steps: Coded
    lanes: Lanes
    outcomes: Payouts
    tables: Laws
    prior: Laws
    states: int
    held_out: float
    """The log-likelihood of a held-out step's observation and reward."""
    rivals: list[Laws]
    """Other starts of the same rung that did about as well."""

    @property
    def saw_state(self) -> bool:
        return self.tables.logger.shape[2] > 1


def fitted(
    steps: Coded, logger: Logger, key: PRNGKeyArray, states: int | None = None, frugal: bool = False
) -> Fitted:
    """With the likeliest number of states or, if `frugal`, the least that is not plainly worse."""
    ladder = _LADDER if states is None else [(check_count("`states`", states, 1, 1024),) * _STARTS]
    lanes, outcomes = hidden.laid_out(steps)
    held = max(len(lanes.row) // 5, 1)
    training = take(lanes, slice(max(len(lanes.row) - held, 1)))
    testing = take(lanes, slice(-held, None))

    def best(saw_state: bool, frugal: bool) -> tuple[Attempt, list[Laws]]:
        fits: list[Attempt] = []
        for rung in ladder:
            priors = [_prior(steps, outcomes, saw_state, rung[-1], own) for own in rung]
            stacked = jax.tree.map(lambda *own: np.stack(own), *priors)
            tables, scores = jax.device_get(em.trained(_TURNS, stacked, training, testing, key))
            fits += [Attempt(take(tables, at), own, *scores[at]) for at, own in enumerate(priors)]
            close = [fit for fit in fits if not _leads(_likeliest(fits).whole, fit.whole)]
            # One spare state is no proof that none is missing, since EM may stop short of it.
            if (least := min(fit.states for fit in close)) + 2 <= rung[-1]:
                break
        chosen = _likeliest([fit for fit in close if fit.states == least or not frugal])
        alike = (fit for fit in close if fit.prior.start.shape == chosen.prior.start.shape)
        return chosen, [fit.tables for fit in alike if fit is not chosen][-_RIVALS:]

    (fit, rivals), rows = best(False, frugal), np.asarray(testing.row)
    if logger.remembers:
        # With states to spare, many accounts of what the logger saw would fit alike.
        other, others = best(True, True)
        acted = np.where(rows >= 0, np.log(logger.foreseen[rows]), 0)
        apart = fit.whole + acted.sum(axis=1).ravel()
        # One mechanism is simpler than two, so the state explains the actions unless it does worse.
        worse = _leads(apart, other.whole) or _leads(fit.whole, other.whole - other.acted)
        fit, rivals = (fit, rivals) if worse or other.states == 1 else (other, others)
    score = (fit.whole - fit.acted).sum(dtype=float) / (rows >= 0).sum()
    tables = em.polished(_POLISHING, fit.tables, fit.prior, lanes)
    return Fitted(steps, lanes, outcomes, tables, fit.prior, fit.states, float(score), rivals)


def _likeliest(fits: list[Attempt]) -> Attempt:
    return max(fits, key=lambda fit: fit.whole.sum())


def _leads(first: Float[np.ndarray, " lanes"], second: Float[np.ndarray, " lanes"]) -> bool:
    """By two standard errors."""
    return bool((first - second).mean() > 2 * (first - second).std() / np.sqrt(len(first)) + 1e-3)


def _prior(steps: Coded, outcomes: Payouts, saw_state: bool, padded: int, states: int) -> Laws:
    """It is zero for what cannot happen, such as a move to a state that is only padding."""
    (actions, count), symbols = outcomes.possible.shape, steps.symbols
    size = padded * (actions * count * padded + (actions + 1) * symbols)
    check_fits(f"A model of {states} states", 64 * _STARTS * size, "Lower `states`.")
    alive = np.arange(padded) < states
    moves = (outcomes.possible[:, None, :, None] & alive).reshape(actions, 1, -1)
    laws: Any = (
        np.broadcast_to(alive, (2, padded)),
        np.ones((1 + actions * steps.blind_start, padded, symbols)),
        np.ones((symbols, padded, actions) if saw_state else (1, padded, 1)),
        moves.repeat(padded, axis=1),
        np.ones((actions, padded, 1 if outcomes.joint else outcomes.means.shape[1])),
    )
    return jax.tree.map(lambda law: np.float32(_PRIOR * law), normalised(Laws(*laws)))

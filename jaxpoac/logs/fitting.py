"""Fitting by EM from many starts, with the states counted on held-out episodes."""

import functools
from typing import NamedTuple

import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.compiling import QuickProgram
from jaxpoac.core.errors import check_count, check_fits
from jaxpoac.core.pytrees import select, take
from jaxpoac.logs import hidden
from jaxpoac.logs.hidden import Lanes, Outcomes, Tables, normalised
from jaxpoac.logs.logger import Logger
from jaxpoac.logs.symbols import Coded

_LADDER = (1, 2, 2, 3, 3, 4, 4, 4), (5, 6, 6, 7, 8, 8), (12, 16, 16), (24,), (48,), (80,), (128,)
"""The states of each start. Those of a rung are fitted together, padded to the last."""
_STARTS, _TURNS, _POLISHING = 6, 300, 100
_PRIOR = 0.1
"""The rows that each law is taken to have seen, spread evenly."""


class Fit(NamedTuple):
    tables: Tables
    prior: Tables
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
    outcomes: Outcomes
    tables: Tables
    prior: Tables
    states: int
    held_out: float
    """The log-likelihood of a held-out step's observation and reward."""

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
    training, testing = (
        take(lanes, slice(max(len(lanes.row) - held, 1))),
        take(lanes, slice(-held, None)),
    )

    def best(saw_state: bool) -> Fit:
        fits: list[Fit] = []
        for rung in ladder:
            priors = [_prior(steps, outcomes, saw_state, rung[-1], own) for own in rung]
            stacked = jax.tree.map(lambda *own: np.stack(own), *priors)
            tables, scores = jax.device_get(_trained(_TURNS, stacked, training, testing, key))
            fresh = [
                Fit(take(tables, at), priors[at], *np.float64(scores[at]))
                for at in range(len(rung))
            ]
            fits, top = fits + fresh, _likeliest(fits + fresh)
            close = [fit for fit in fits if not _leads(top.whole, fit.whole)]
            least = min(fit.states for fit in close)
            # More states are tried until some of those tried were not needed.
            if least < rung[-1]:
                break
        # With states to spare, many accounts of what the logger saw would fit alike.
        return (
            _likeliest([own for own in close if own.states == least])
            if frugal or saw_state
            else top
        )

    fit, rows = best(False), np.asarray(testing.row)
    if logger.remembers:
        # One mechanism is simpler than two, so the state explains the actions unless it does worse.
        other, acted = best(True), np.where(rows >= 0, np.log(logger.foreseen[rows]), 0)
        apart = fit.whole + acted.sum(axis=1).ravel()
        if not _leads(apart, other.whole) and not _leads(fit.whole, other.whole - other.acted):
            fit = other
    score = (fit.whole - fit.acted).sum() / (rows >= 0).sum()
    tables = _polished(_POLISHING, fit.tables, fit.prior, lanes)
    return Fitted(steps, lanes, outcomes, tables, fit.prior, fit.states, float(score))


def _likeliest(fits: list[Fit]) -> Fit:
    return max(fits, key=lambda fit: fit.whole.sum())


def _leads(first: Float[np.ndarray, " lanes"], second: Float[np.ndarray, " lanes"]) -> bool:
    """By two standard errors."""
    return bool((first - second).mean() > 2 * (first - second).std() / np.sqrt(len(first)) + 1e-3)


def _prior(steps: Coded, outcomes: Outcomes, saw_state: bool, padded: int, states: int) -> Tables:
    """It is zero for what cannot happen, such as a move to a state that is only padding."""
    (actions, count), symbols = outcomes.possible.shape, steps.symbols
    size = padded * (actions * count * padded + (actions + 1) * symbols)
    check_fits(f"A model of {states} states", 64 * _STARTS * size, "Lower `states`.")
    alive = np.arange(padded) < states
    moves = (outcomes.possible[:, None, :, None] & alive).reshape(actions, 1, -1)
    laws = Tables(
        np.broadcast_to(alive, (2, padded)),
        np.ones((1 + actions * steps.blind_start, padded, symbols)),
        np.ones((symbols, padded, actions) if saw_state else (1, padded, 1)),
        moves.repeat(padded, axis=1),
        np.ones((actions, padded, 1 if outcomes.joint else outcomes.means.shape[1])),
    )
    return jax.tree.map(lambda law: np.float32(_PRIOR * law), normalised(laws))


@QuickProgram
def _trained(
    turns: int, priors: Tables, training: Lanes, testing: Lanes, key: PRNGKeyArray
) -> tuple[Tables, Float[Array, "starts 2 lanes"]]:
    """Stepwise EM (Cappé and Moulines, 2009), a chunk at each turn, from each prior's own start."""
    chunks = len(training.row)

    def one(prior: Tables, key: PRNGKeyArray) -> tuple[Tables, Array]:
        def turn(counts: Tables, index: Int[Array, ""]) -> tuple[Tables, None]:
            tables = normalised(jax.tree.map(jnp.add, counts, prior))
            fresh = hidden.expected_counts(tables, take(training, index % chunks))[0]
            # The last turns are averaged, which takes their noise away.
            rate = 1 / (1.25 + 0.5 * (jnp.float32(index) - 0.75 * turns).clip(0))
            return jax.tree.map(
                lambda old, new: old + rate * (chunks * new - old), counts, fresh
            ), None

        flat, unravel = jax.flatten_util.ravel_pytree(prior)
        first = unravel(flat * jnp.exp(jax.random.normal(key, flat.shape, jnp.float32) + 6))
        counts = jax.lax.scan(turn, first, jnp.arange(turns, dtype=jnp.int32))[0]
        tables = normalised(jax.tree.map(jnp.add, counts, prior))
        scores = jax.lax.map(
            lambda lanes: jnp.stack(hidden.log_chances(tables, lanes)).sum(1), testing
        )
        return tables, scores.swapaxes(0, 1).reshape(2, -1)

    return jax.vmap(one)(priors, jax.random.split(key, len(priors.start)))


@QuickProgram
def _polished(passes: int, tables: Tables, prior: Tables, chunks: Lanes) -> Tables:
    """Plain EM on every episode, with Nesterov's momentum, until the likelihood stands still."""

    def again(now: tuple) -> tuple:
        tables, earlier, run, best, _, done = now
        momentum = run / (run + 3)
        ahead = jax.tree.map(
            lambda new, old: new * (new / old.clip(1e-30)).clip(0.1, 10) ** momentum,
            tables,
            earlier,
        )
        counts, total = hidden.over_chunks(
            functools.partial(hidden.expected_counts, normalised(ahead)), chunks
        )
        later, rose = normalised(jax.tree.map(jnp.add, counts, prior)), (total >= best) | (run == 0)
        return (
            select(rose, later, tables),
            tables,
            (run + 1) * rose,
            jnp.where(rose, total, best),
            jnp.where(rose & (run > 4), total - best, jnp.inf),
            done + 1,
        )

    first = (
        tables,
        tables,
        jnp.float32(0),
        jnp.float32(-jnp.inf),
        jnp.float32(jnp.inf),
        jnp.int32(0),
    )
    return jax.lax.while_loop(lambda now: (now[4] > 0.02) & (now[5] < passes), again, first)[0]

"""A window policy's value by its link functions, with the past as the instrument.

The link g solves `E[μ (r + γ g'(f')) - g(f) | past] = 0` (Uehara et al., 2023). A *block* is what
the policy remembers; f is a block and a future, and μ the ratio of the chances of one action.
"""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from jaxpoac.core.pytrees import select_rows, take
from jaxpoac.logs.drift import check_steady
from jaxpoac.logs.intervals import Influenced, UnsupportedError
from jaxpoac.logs.log import joined_codes
from jaxpoac.logs.symbols import Coded
from jaxpoac.logs.target import Target
from jaxpoac.policies.base import WindowPolicy

_FUTURES = (1, 3, 4, 6, 7)
"""How many of the observation, action, reward, next observation and so on a future may hold."""
_PASTS, _LEAST_ROWS, _MOST_WORK = 4, 64, 2**27


class _Sample(NamedTuple):
    steps: Coded
    behaviour: Float[np.ndarray, " T"]
    block: Int[np.ndarray, " T"]
    past: Int[np.ndarray, " T"]
    choice: Int[np.ndarray, " T"]
    """The number of each row's window and action."""
    chances: Float[np.ndarray, "H C"]
    """The policy's, of each choice at each step."""


def linked_value(
    steps: Coded, target: Target, behaviour: Float[np.ndarray, " T"], horizon: int, discount: float
) -> Influenced:
    """`behaviour` is the logger's chance of each action."""
    if not isinstance(target.policy, WindowPolicy):
        raise UnsupportedError("Links take only policies that act on a window of recent steps.")
    if horizon > 1 == steps.log.horizon:
        raise UnsupportedError("The episodes have one step, and so show no dynamics.")
    sample, log = _sample(steps, target, behaviour, horizon), steps.log
    # The first block needs a whole future after it, and so does the next.
    memory = cast(Any, target.policy).windows.memory
    found = _borne_out(sample, 3 * (log.horizon - min(horizon - 1, max(memory, 1) + 1)), discount)
    like = joined_codes(sample.past, steps.symbol, steps.action)
    means = [np.bincount(like, own) / np.bincount(like) for own in (log.reward, log.ends)]
    check_steady(log, np.stack(means)[:, like], found)
    return found


def _borne_out(sample: _Sample, room: int, discount: float) -> Influenced:
    """With the shortest future, of at most `room`, that fits the moments as the next one does."""
    earlier = None
    for future in (future for future in _FUTURES if future <= room):
        found, fits = _solved(sample, future, discount)
        if earlier is not None and fits:
            gap, noise = found.value - earlier.value, found.influence - earlier.influence
            if abs(gap) <= 2.5 * np.linalg.norm(noise) + 1e-9 * abs(found.value):
                return earlier._replace(other_variance=gap**2 / 2)
        earlier = found if fits else None
    if earlier is None or room > _FUTURES[-1]:
        raise UnsupportedError(
            "No future that the log can support tells the hidden states apart: it is too short."
        )
    return earlier


def _sample(steps: Coded, target: Target, behaviour: np.ndarray, horizon: int) -> _Sample:
    log, memory = steps.log, target.policy.windows.memory
    held = [
        log.shifted(own, -lag)
        for lag in range(1, memory + 1)
        for own in (steps.action, steps.symbol)
    ]
    # After a blind start, what is seen may depend on the last action as well as on the state.
    block = joined_codes(log.step > 0, log.shifted(steps.action, -1) * steps.blind_start, *held)
    if (block.max() + 1) * _LEAST_ROWS > len(block):
        raise UnsupportedError("The log has too few rows for each of the policy's windows.")
    facts = steps.action, steps.coarse, steps.symbol
    earlier = [log.shifted(own, -lag) for lag in range(1, _PASTS + 1) for own in facts]
    past = _refined(block, earlier, max(_LEAST_ROWS, len(block) ** 0.5))
    choice = joined_codes(block, steps.symbol, steps.action)
    choice = np.arange(len(block)) if target.reads_reals else choice
    rows = np.unique(choice, return_index=True)[1]
    if horizon * len(rows) > _MOST_WORK:
        raise UnsupportedError("The horizon is too long for links on this many windows.")
    window = rows - np.minimum(np.arange(memory, -1, -1)[:, None], log.step[rows])
    seen = take(target.observations, log.observation.codes[window])
    taken = target.actions.member(steps.action[window])
    chances = _chances(target.policy, seen, taken, window[1:] > window[:-1], np.arange(horizon))
    return _Sample(steps, behaviour, block, past, choice, np.asarray(chances))


@jax.jit
def _chances(policy: Any, seen: Any, taken: Any, moves: Array, steps: Array) -> Float[Array, "H C"]:
    carry = policy.memory.first(take(seen, 0))
    for lag, moved in enumerate(moves):
        later = policy.memory.advance(carry, take(taken, lag), take(seen, lag + 1))
        carry = select_rows(moved, later, carry)
    return jnp.exp(jax.lax.map(lambda step: policy.log_prob(step, carry, take(taken, -1)), steps))


def _refined(cell: np.ndarray, facts: list[np.ndarray], least: float) -> Int[np.ndarray, " T"]:
    """A cell splits by each fact in turn, into the parts that have enough rows and a rest."""
    for fact in facts:
        finer = joined_codes(cell, fact)
        large = np.bincount(finer)[finer] >= least
        rest = np.bincount(cell, ~large)[cell]
        # A small rest joins the first large part.
        host = np.full(cell.max() + 1, len(cell))
        np.minimum.at(host, cell[large], finer[large])
        others = np.where(rest < least, host[cell], len(cell))
        cell = joined_codes(cell, np.where(large, finer, others))
    return cell


class _Moments(NamedTuple):
    """The rows that count, in *cells* that share a past, a future, the next and a choice."""

    rows: Int[np.ndarray, " R"]
    cell: Int[np.ndarray, " R"]
    terms: Float[np.ndarray, "4 R"]
    """Each row's weighted reward, and the weights of that, of its next future and of its own."""
    past: Int[np.ndarray, " C"]
    future: Int[np.ndarray, " C"]
    later: Int[np.ndarray, " C"]
    """The last number stands for an end."""
    choice: Int[np.ndarray, " C"]
    futures: int


def _moments(sample: _Sample, length: int) -> _Moments:
    steps, log = sample.steps, sample.steps.log
    facts = steps.symbol, steps.action, steps.coarse
    ahead = [log.shifted(facts[place % 3], place // 3) for place in range(length)]
    future = _refined(sample.block, ahead, _LEAST_ROWS / 4)
    # With these weights a future's actions are as if drawn without regard to the past.
    evened = (np.bincount(steps.action) / len(future))[steps.action] / sample.behaviour
    own = np.ones(len(future))
    for by in range((length + 1) // 3):
        own *= np.where(by <= log.left, np.roll(evened, -by), 1)
    # A row counts if its future and the next are on record, and stands in for those that are not.
    need, goes_on = (length - 1) // 3 + (len(sample.chances) > 1), log.left > 0
    whole = (log.left >= need) | log.terminated[log.episode]
    rows = np.flatnonzero(whole & ((log.step + need < log.horizon) | log.terminated.all()))
    weight = log.recorded()[log.step] / log.recorded()[log.step + np.minimum(need, log.left)]
    acted, moved = weight / sample.behaviour, np.where(goes_on, np.roll(own, -1), 1)
    terms = np.stack(
        [term[rows] for term in (acted * log.reward, acted, acted * moved, weight * own)]
    )
    later = np.where(goes_on, np.roll(future, -1), future.max() + 1)
    columns = [joined_codes(sample.past[rows]), future[rows], later[rows], sample.choice[rows]]
    some = np.unique(cell := joined_codes(*columns), return_index=True)[1]
    if len(some) * len(sample.chances) > 4 * _MOST_WORK:
        raise UnsupportedError("The horizon is too long for links on this many rows.")
    past, future_of, later, choice = (column[some] for column in columns)
    return _Moments(rows, cell, terms, past, future_of, later, choice, future.max() + 2)


def _solved(sample: _Sample, length: int, discount: float) -> tuple[Influenced, bool]:
    """Two-stage least squares, backwards over the steps. Also whether the moments fit."""
    rows, cell, terms, past, future, later, choice, futures = _moments(sample, length)
    log, horizon = sample.steps.log, len(sample.chances)
    paid, acted, moved, met = (np.bincount(cell, term) for term in terms)
    sizes, of_row = np.bincount(past, met), past[cell]
    now = sparse.csr_array((met / sizes[past], (past, future)), (len(sizes), futures))
    block = sample.block[rows[np.unique(of_row, return_index=True)[1]]]
    inverse, rank = _inverse(now, block, sizes**2 / np.bincount(of_row, terms[3] ** 2))
    unseen = np.flatnonzero(now.sum(axis=0)[:-1] == 0)

    def shares(step: int) -> list[Float[np.ndarray, " C"]]:
        """Within a past the ratios are made to average 1, or errors would grow with the steps."""
        chance = sample.chances[step, choice] + 1e-9
        return [chance / np.bincount(past, chance * own)[past] for own in (acted, moved)]

    links = np.zeros((horizon + 1, futures))
    rewards, onward = np.zeros((2, horizon, len(sizes)))
    for step in reversed(range(horizon)):
        acting, moving = shares(step)
        rewards[step] = np.bincount(past, acting * paid)
        onward[step] = np.bincount(past, moving * moved * links[step + 1, later])
        links[step] = inverse @ (targets := rewards[step] + discount * onward[step])
        links[step, unseen] = targets @ sizes / sizes.sum()

    # Forwards, for how far each term pulls the value, and how far it pulls its past's moment.
    first = np.bincount(of_row, log.step[rows] == 0) > 0
    value, fitted = (rewards[0] + discount * onward[0])[first].mean(), (now @ links[:-1].T).T
    duals, pulls = np.stack([first, np.ones(len(sizes))]), np.zeros((4, 2, len(past)))
    lost = 0.0
    for step in range(horizon):
        (acting, moving), dual = shares(step), duals[:, past]
        pulls[0] += dual * acting
        pulls[1] -= dual * acting * rewards[step, past]
        pulls[2] += dual * discount * moving * (links[step + 1, later] - onward[step, past])
        pulls[3] -= dual * (links[step, future] - fitted[step, past]) / sizes[past]
        arrivals = np.bincount(later, dual[0] * moving * moved, futures)
        lost += abs(arrivals[unseen].sum()) * (step + 1 < horizon)
        duals = discount * np.stack([arrivals @ inverse, duals[1]])
    on_value, on_moment = ((terms * pulls[:, kind, cell]).sum(axis=0) for kind in (0, 1))

    # Hansen's test: the moments that the link had no freedom to fit must be mere noise.
    misfit = discount ** np.arange(horizon) @ (rewards + discount * onward - fitted)
    variance = np.bincount(of_row, on_moment**2)
    # A past that missed its heaviest ratios would understate its own noise.
    variance = np.maximum(variance, np.median(variance * sizes) / sizes)
    variance += (1e-9 * horizon * np.abs(links).max() + 1e-99) ** 2
    spare = len(sizes) - rank
    fits = (misfit**2 / variance).sum() <= spare + 4 * np.sqrt(2 * spare) + 1
    # The policy must also keep to futures whose links the log shows.
    fits &= lost < 0.05
    influence = np.bincount(log.episode[rows], on_value, len(log.lengths))
    return Influenced(float(value), influence, {"future": length, "pasts": len(sizes)}), fits


def _inverse(
    now: Any, block: Int[np.ndarray, " P"], rows: Float[np.ndarray, " P"]
) -> tuple[Any, int]:
    """From a figure for each past to a link, along the directions that stand out of the noise."""
    entries, rank = [], 0
    for pasts in (np.flatnonzero(block == own) for own in np.unique(block)):
        futures, root = np.unique(now[pasts].indices), np.sqrt(rows[pasts])[:, None]
        table = now[pasts][:, futures].toarray()
        width = np.sqrt(rows[pasts] @ table)
        left, sizes, right = np.linalg.svd(root * table / width, full_matrices=False)
        noise = (np.sqrt(len(pasts) - 1) + np.sqrt(len(futures) - 1)) / np.linalg.norm(root)
        kept = slice(max(int((sizes > 1.2 * noise + 1e-9).sum()), 1))
        solver = (right[kept].T / sizes[kept]) @ (root * left[:, kept]).T / width[:, None]
        places = np.meshgrid(futures, pasts, indexing="ij")
        entries.append([own.ravel() for own in (solver, *places)])
        rank += kept.stop
    values, *cells = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, cells), now.shape[::-1]), rank

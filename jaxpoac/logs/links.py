"""A window policy's value by its link functions, with the past as the instrument.

The link g solves `E[μ (r + γ g'(f')) - g(f) | past] = 0` (Uehara et al., 2023). A *block* is what
the policy remembers; f is a block and a future, and μ the ratio of the chances of one action.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from jaxpoac.core.pytrees import select_rows, take
from jaxpoac.logs.intervals import Influenced, UnsupportedError
from jaxpoac.logs.log import joined_codes
from jaxpoac.logs.symbols import Coded
from jaxpoac.logs.target import Target
from jaxpoac.policies.base import WindowPolicy

FUTURES = (1, 3, 4, 6, 7)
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
    """With the shortest future that fits the moments, and that the next one bears out."""
    if not isinstance(target.policy, WindowPolicy):
        raise UnsupportedError("Links take only policies that act on a window of recent steps.")
    sample, earlier = _sample(steps, target, behaviour, horizon), None
    # The first block needs a whole future after it, and so does the next.
    room = 3 * (steps.log.horizon - min(horizon - 1, max(target.policy.windows.memory, 1) + 1))
    for future in (future for future in FUTURES if future <= room):
        found, fits = _solved(sample, future, discount)
        if earlier is not None and fits:
            gap, noise = found.value - earlier.value, found.influence - earlier.influence
            if abs(gap) <= 2.5 * np.linalg.norm(noise) + 1e-9 * abs(found.value):
                return earlier._replace(other_variance=gap**2 / 2)
        earlier = found if fits else None
    if earlier is None or room > FUTURES[-1]:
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
        raise UnsupportedError(
            "The log has too few rows for each window that the policy tells apart."
        )
    facts = steps.action, steps.coarse, steps.symbol
    earlier = [log.shifted(own, -lag) for lag in range(1, _PASTS + 1) for own in facts]
    past = _refined(block, earlier, max(_LEAST_ROWS, len(block) ** 0.5))
    reads = jax.tree.leaves(target.observations)[0].dtype.kind == "f" and log.observation.real
    choice = np.arange(len(block)) if reads else joined_codes(block, steps.symbol, steps.action)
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
        cell = joined_codes(
            cell, np.where(large, finer, np.where(rest < least, host[cell], len(cell)))
        )
    return cell


def _solved(sample: _Sample, length: int, discount: float) -> tuple[Influenced, bool]:
    """Two-stage least squares, backwards over the steps. Also whether the moments fit."""
    steps, log, horizon = sample.steps, sample.steps.log, len(sample.chances)
    facts = steps.symbol, steps.action, steps.coarse
    ahead = [log.shifted(facts[place % 3], place // 3) for place in range(length)]
    future = _refined(sample.block, ahead, _LEAST_ROWS / 4)
    # With these weights a future's actions are as if drawn without regard to the past.
    evened = (np.bincount(steps.action) / len(future))[steps.action] / sample.behaviour
    v = np.ones(len(future))
    for by in range((length + 1) // 3):
        v *= np.where(by <= log.left, np.roll(evened, -by), 1)
    # A row counts if its future and the next are on record, and stands in for those that are not.
    need = (length - 1) // 3 + (horizon > 1)
    kept = (log.left >= need) | log.terminated[log.episode]
    kept &= (log.step + need < log.horizon) | log.terminated.all()
    recorded, reached = log.recorded(), log.step + np.minimum(need, log.left)
    weight, goes_on = (recorded[log.step] / recorded[reached])[kept], (log.left > 0)[kept]
    futures = future.max() + 1
    later = np.where(goes_on, np.roll(future, -1)[kept], futures)
    u, v, later_v = weight / sample.behaviour[kept], weight * v[kept], np.roll(v, -1)[kept]
    later_u, reward = u * np.where(goes_on, later_v, 1), log.reward[kept]

    cell = joined_codes(sample.past[kept], future[kept], later, sample.choice[kept])
    some = np.unique(cell, return_index=True)[1]
    if len(some) * horizon > 4 * _MOST_WORK:
        raise UnsupportedError("The horizon is too long for links on this many rows.")
    past, own, choice = (codes[kept][some] for codes in (sample.past, future, sample.choice))
    past, later = joined_codes(past), later[some]
    paid, acted, moved, met = (np.bincount(cell, rows) for rows in (u * reward, u, later_u, v))
    rows = np.bincount(past, met)
    now = sparse.csr_array((met / rows[past], (past, own)), (len(rows), futures + 1))
    block = sample.block[kept][some][np.unique(past, return_index=True)[1]]
    effective = rows**2 / np.bincount(past[cell], v**2)
    inverse, rank = _inverse(now, block, effective)
    unseen = np.flatnonzero(now.sum(axis=0)[:-1] == 0)

    def shares(weights: np.ndarray, chance: np.ndarray) -> Float[np.ndarray, " cells"]:
        return chance / np.bincount(past, chance * weights).clip(1e-300)[past]

    links, stages = np.zeros((horizon + 1, futures + 1)), []
    for step in reversed(range(horizon)):
        chance = sample.chances[step, choice] + 1e-9
        means = np.bincount(past, shares(acted, chance) * paid)
        then = np.bincount(past, shares(moved, chance) * moved * links[step + 1, later])
        links[step] = inverse @ (targets := means + discount * then)
        links[step, unseen] = targets @ rows / rows.sum()
        stages.insert(0, (means, then, now @ links[step]))

    # Forwards, for how far each row pulls the value, and how far it pulls its past's moment.
    first = np.bincount(past[cell], log.step[kept] == 0) > 0
    duals, pulls = np.stack([first / first.sum(), np.ones(len(rows))]), np.zeros((4, 2, len(some)))
    value, misfit = duals[0] @ (stages[0][0] + discount * stages[0][1]), np.zeros(len(rows))
    for step, (means, then, fitted) in enumerate(stages):
        chance, dual = sample.chances[step, choice] + 1e-9, duals[:, past]
        acting, moving = dual * shares(acted, chance), discount * dual * shares(moved, chance)
        pulls[0] += acting
        pulls[1] -= acting * means[past]
        pulls[2] += moving * (links[step + 1, later] - then[past])
        pulls[3] -= dual * (links[step, own] - fitted[past]) / rows[past]
        misfit += duals[1] * (means + discount * then - fitted)
        arrivals = np.bincount(later, moving[0] * moved, futures + 1)
        duals = np.stack([arrivals @ inverse, discount * duals[1]])
    terms = u * reward, u, later_u, v
    on_value, on_moment = (
        sum(term * pull[kind, cell] for term, pull in zip(terms, pulls, strict=True))
        for kind in (0, 1)
    )
    variance = np.bincount(past[cell], on_moment**2) + (1e-6 * np.abs(links).max()) ** 2
    spare = len(rows) - rank
    fits = (misfit**2 / variance.clip(1e-300)).sum() <= spare + 4 * np.sqrt(2 * spare) + 1
    influence = np.bincount(log.episode[kept], on_value, len(log.lengths))
    return Influenced(float(value), influence, {"future": length, "pasts": len(rows)}), fits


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
        entries.append(
            [own.ravel() for own in (solver, *np.meshgrid(futures, pasts, indexing="ij"))]
        )
        rank += kept.stop
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, places), now.shape[::-1]), rank

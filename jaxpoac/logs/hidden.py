"""A hidden Markov model with actions, and the likelihood of a log under it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import take
from jaxpoac.logs.symbols import Coded

_WIDTH, _LONGEST, _SHORTEST = 64, 256, 32
_MOST_OUTCOMES = 8
_GOES_ON, _BEGINS, _RESUMES = 0, 1, 2


class Laws(NamedTuple):
    """Each is a law along its last axis. An axis of length 1 is one that nothing depends on."""

    start: Float[Array, "2 S"]
    """Where an episode begins, and where a lane resumes one."""
    emission: Float[Array, "#A+1 S O"]
    """At the first step, and after each action."""
    logger: Float[Array, "#O S #A"]
    moves: Float[Array, "A S C*S"]
    """Of an *outcome* and the next state, which it may so reveal. See `Payouts`."""
    levels: Float[Array, "A S K"]


class Payouts(NamedTuple):
    """An outcome says whether the episode ended and, where rewards have few levels, which came."""

    joint: bool
    means: Any
    """`[A,K]`: each level's mean reward."""
    possible: Bool[np.ndarray, "A C"]
    ends: Any
    """`[C]`: whether each outcome is an end."""


class Lanes(NamedTuple):
    """`[...,L,N]`. The episodes run end to end through lanes, which go side by side in chunks."""

    begins: Int[Array, "... L N"]
    before: Int[Array, "... L N"]
    """One more than the last action, and 0 at the first step."""
    symbol: Int[Array, "... L N"]
    action: Int[Array, "... L N"]
    outcome: Int[Array, "... L N"]
    level: Int[Array, "... L N"]
    row: Int[Array, "... L N"]
    """In the log, or -1 for padding."""


def laid_out(steps: Coded) -> tuple[Lanes, Payouts]:
    """In chunks, of which there are at least five if there are so many lanes."""
    log, actions, levels = steps.log, steps.log.action.size, steps.level.max() + 1
    joint, ways = bool(levels <= _MOST_OUTCOMES), 1 + log.ends.any()
    outcome, count = (steps.level * joint) * ways + log.ends, (levels if joint else 1) * ways
    cell = steps.action * levels + steps.level
    sums, rows = (np.bincount(cell, own, actions * levels) for own in (log.reward, None))
    means = np.where(rows > 0, sums / rows.clip(1), log.reward.mean()).reshape(actions, levels)
    possible = np.zeros((actions, count), bool)
    possible[steps.action, outcome] = True
    possible[:, 0] |= ~possible.any(axis=1)

    length = min(log.horizon * max(_SHORTEST // log.horizon, 1), _LONGEST)
    lanes = -(-len(outcome) // length)
    width = np.clip(lanes // 5, 1, _WIDTH)
    shuffled = np.random.default_rng(0).permutation(len(log.lengths))[log.episode]
    spare = -len(outcome) % (length * width)
    row = np.pad(np.argsort(shuffled, kind="stable"), (0, spare), constant_values=-1)
    row = row.reshape(width, -1, length).transpose(1, 2, 0)
    begins = np.where(log.step[row] == 0, _BEGINS, _RESUMES * (np.arange(length) == 0)[:, None])
    columns = log.shifted(steps.action, -1), steps.symbol, steps.action, outcome, steps.level
    found = Lanes(*map(jnp.int32, (begins, *(own[row] for own in columns), row)))
    return found, Payouts(joint, means, possible, np.arange(count) % ways == 1)


def normalised(counts: Laws) -> Laws:
    return jax.tree.map(lambda table: table / table.sum(axis=-1, keepdims=True), counts)


def tilted(tables: Laws, tilts: Laws) -> Laws:
    """Near zero, *tilts* are changes of the logits."""
    return normalised(jax.tree.map(lambda table, tilt: table * (1 + tilt), tables, tilts))


class Filtered(NamedTuple):
    whole: Float[Array, "L N"]
    """The log chance of each step, given those before it."""
    acted: Float[Array, "L N"]
    """That of its action alone."""
    belief: Float[Array, "L N S"]
    """Once the action has been chosen."""


def filtered(tables: Laws, lanes: Lanes, weights: Float[Array, "L N S"] | float = 1) -> Filtered:
    """The forward pass. The gradient in the states' `weights` is their posterior."""
    actions, states, _ = tables.moves.shape
    moves = tables.moves.reshape(actions, states, -1, states).swapaxes(1, 2)
    moves = moves.reshape(-1, states, states)

    def by_state(table: Float[Array, "X S Y"], first: Array, last: Array) -> Float[Array, "L N S"]:
        size = table.shape[2]
        if size == 1:
            return jnp.ones((1, 1, 1), jnp.float32)
        return table.swapaxes(1, 2).reshape(-1, states)[first % len(table) * size + last]

    @jax.checkpoint
    def advance(belief: Float[Array, "N S"], row: tuple[Array, ...]) -> tuple[Array, tuple]:
        begins, evidence, move = row
        belief = jnp.where((begins == _GOES_ON)[:, None], belief, tables.start[begins - 1])
        joint = belief * evidence
        # With many states, one product over every move beats fetching each lane's own matrix.
        if states >= max(32, len(moves)):
            spread = jax.nn.one_hot(move, len(moves), dtype=jnp.float32)[..., None] * joint[:, None]
            later = matmul(spread.reshape(len(move), -1), moves.reshape(-1, states))
        else:
            later = (joint[..., None] * moves[move]).sum(axis=1)
        total = later.sum(axis=1) + 1e-30
        return later / total[:, None], (belief, total)

    seen = by_state(tables.emission, lanes.before, lanes.symbol)
    chosen = by_state(tables.logger, lanes.symbol, lanes.action)
    evidence = weights * seen * chosen * by_state(tables.levels, lanes.action, lanes.level)
    evidence = jnp.broadcast_to(evidence, (*lanes.row.shape, states))
    rows = lanes.begins, evidence, lanes.action * (len(moves) // actions) + lanes.outcome
    belief, total = jax.lax.scan(advance, jnp.ones_like(evidence[0]), rows)[1]
    before, after = belief * seen, belief * seen * chosen
    chances = total, after.sum(axis=2) / before.sum(axis=2)
    whole, acted = (jnp.where(lanes.row >= 0, jnp.log(own), 0) for own in chances)
    return Filtered(whole, acted, after / after.sum(axis=2, keepdims=True))


def expected_counts(tables: Laws, lanes: Lanes) -> tuple[Laws, Float[Array, ""]]:
    """They are the tables times the gradient of the log-likelihood, which comes second."""
    total, slopes = jax.value_and_grad(lambda own: filtered(own, lanes).whole.sum())(tables)
    return jax.tree.map(jnp.multiply, tables, slopes), total


def over_chunks(function: Callable[[Lanes], Any], chunks: Lanes) -> Any:
    """The sum of `function` over them."""

    def add(sums: Any, lanes: Lanes) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, sums, function(lanes)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, take(chunks, 0)))
    return jax.lax.scan(add, zeros, chunks)[0]


def mean_rewards(tables: Laws, outcomes: Payouts) -> Float[Array, "A S"]:
    chances = tables.levels
    if chances.shape[2] == 1:
        chances = tables.moves.reshape(*chances.shape[:2], outcomes.means.shape[1], -1).sum(axis=3)
    return (chances * outcomes.means[:, None]).sum(axis=2)


def transitions(tables: Laws, outcomes: Payouts) -> Float[Array, "A S S"]:
    """A row lacks the chance that the episode ends."""
    actions, states, _ = tables.moves.shape
    moves = tables.moves.reshape(actions, states, -1, states)
    return (moves * ~outcomes.ends[None, None, :, None]).sum(axis=2)

"""The *target*: the policy to be valued, with the log's labels put in its own terms."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import take
from jaxpoac.core.spaces import Box, Discrete, Space
from jaxpoac.logs.log import MOST_LABELS, Column, Log
from jaxpoac.memory.windows import Windows
from jaxpoac.models.dynamics import Names
from jaxpoac.policies.base import Mixture, spaces_of
from jaxpoac.policies.tables import StationaryPolicy

_AT_ONCE = 2048


class Target(NamedTuple):
    policy: Any
    observations: Any
    """What the policy is shown for each label."""
    actions: Space
    reads_reals: bool = False
    """Whether it can tell apart the observations of one symbol."""


def aligned(log: Log, policy: Any, names: Names | None) -> tuple[Log, Target]:
    """The log, with the policy's numbers for its actions. None stands for uniform play."""
    seen, count = log.observation, log.action.size
    if policy is None:
        uniform = StationaryPolicy(
            jnp.full((1, count), 1 / count, jnp.float32), Windows(1, count, 0)
        )
        return log, Target(uniform, np.zeros(seen.size, np.int32), Discrete(count))
    if not all(hasattr(policy, name) for name in ("memory", "log_prob")):
        raise InputError(
            f"A policy needs a `memory` and a `log_prob`, which this {type(policy).__name__} lacks."
        )
    own = (
        Box(np.asarray(seen.numbers).shape[1:]) if seen.real else Discrete(seen.size),
        Discrete(count),
    )
    observations, actions = spaces_of(policy) or own
    if (actions.count or np.inf) > MOST_LABELS:
        raise InputError(f"A log has up to {MOST_LABELS:,} discrete actions, unlike this policy.")
    names = names or getattr(policy, "names", None) or Names()
    taken = np.asarray(actions.index(_members(log, log.action, actions, names.actions)))
    members = _members(log, seen, observations, names.observations)
    if seen.real and (observations.count or np.inf) <= MOST_LABELS:
        # Many whole numbers were taken for real ones.
        codes, every = np.asarray(observations.index(members)), np.arange(observations.count or 0)
        seen, members = (
            Column(seen.title, codes[seen.codes], None, every[:, None]),
            observations.member(every),
        )
    words = names.actions or tuple(map(str, range(actions.count or 0)))
    action = Column(log.action.title, taken[log.action.codes], words, None)
    log = dataclasses.replace(log, observation=seen, action=action)
    return log, Target(policy, members, actions, seen.real)


def components(target: Target) -> list[Target]:
    if not isinstance(mixture := target.policy, Mixture):
        return [target]
    count = len(jax.tree.leaves(mixture.components)[0])
    return [target._replace(policy=take(mixture.components, index)) for index in range(count)]


def _members(log: Log, column: Column, space: Space, words: tuple[str, ...] | None) -> Any:
    """A label is found among the policy's `words`, or else read as the numbers of a member."""
    blanks, structure = jax.tree.flatten(space.blank())
    width, numbers = sum(blank.size for blank in blanks), column.numbers
    labels = column.names or [str(label) for label in range(column.size * (not column.real))]
    if labels and (words or numbers is None):
        places = {word.casefold(): place for place, word in enumerate(words or ())}
        places |= {word: place for place, word in enumerate(words or ())}
        if not any(word.isdecimal() for word in places):
            places |= {label: int(label[:18]) for label in labels if label.isdecimal()}
        found = [places.get(label, places.get(label.casefold(), np.nan)) for label in labels]
        numbers = np.array(found)[:, None].repeat(width, axis=1)
    if (numbers := np.asarray(numbers)).shape[1] != width:
        raise InputError(
            f"Column {column.title!r} has {numbers.shape[1]} numbers a row, and the policy {width}."
        )
    pieces = np.split(np.nan_to_num(numbers), np.cumsum([blank.size for blank in blanks])[:-1], 1)
    known, leaves = np.isfinite(numbers).all(axis=1), []
    for piece, blank in zip(pieces, blanks, strict=True):
        if blank.dtype.kind != "f":
            known &= (piece == (whole := piece.clip(-(2**30), 2**30).astype(np.int32))).all(axis=1)
            piece = whole
        leaves.append(piece.reshape(len(piece), *blank.shape))
    members = space.cast(jax.tree.unflatten(structure, leaves))
    known &= np.asarray(space.contains(members))
    if len(unknown := np.flatnonzero(~known[column.codes])):
        row = unknown[log.rows[unknown].argmin()]
        code = column.codes[row]
        label = labels[code] if labels else "+".join(f"{number:g}" for number in numbers[code])
        hint = " It has no words for its numbers: give its model's as `names`."
        hint = f" It has {', '.join(words[:16])}." if words else hint * (column.numbers is None)
        raise InputError(
            f"Column {column.title!r}, row {log.rows[row]}: the policy has no {label!r}.{hint}"
        )
    return members


def target_chances(log: Log, target: Target) -> tuple[Float[np.ndarray, " T"], dict[int, float]]:
    """The policy's chance of each logged action, given what came before it in its episode.

    Also how many times it would have taken each action that was never logged.
    """
    unlogged = np.setdiff1d(np.arange(log.action.size), log.action.codes)
    logs, wishes = zip(
        *(_log_chances(log, own, unlogged) for own in components(target)), strict=True
    )
    own = np.stack(logs).clip(-700)
    # A mixture's components count as far as they explain the episode so far.
    before = np.cumsum(own, axis=1) - own
    before -= before[:, log.starts[log.episode]]
    weights = np.exp(before - before.max(axis=0))
    chances = (weights * np.exp(own)).sum(axis=0) / weights.sum(axis=0)
    return chances, dict(zip(unlogged.tolist(), np.mean(wishes, axis=0), strict=True))


def _log_chances(log: Log, target: Target, unlogged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Episodes of like length go side by side, so that a long one pads few others."""
    found, octave = np.zeros(len(log.reward)), np.ceil(np.log2(log.lengths) / 3)
    others, wishes = target.actions.member(unlogged), np.zeros(len(unlogged))
    for episodes in (np.flatnonzero(octave == own) for own in np.unique(octave)):
        steps, size = np.arange(log.lengths[episodes].max())[:, None], min(len(episodes), _AT_ONCE)
        for group in np.resize(episodes, (-(-len(episodes) // size), size)):
            live = steps < log.lengths[group]
            rows = log.starts[group] + steps * live
            seen = take(target.observations, log.observation.codes[rows])
            taken = target.actions.member(log.action.codes[rows])
            logs, wished = _replayed(target.policy, seen, taken, live, others)
            found[rows[live]], wishes = np.asarray(logs)[live], wishes + np.sum(wished, axis=0)
    return found, wishes


@jax.jit
def _replayed(
    policy: Any, observations: Any, actions: Any, live: Bool[Array, "L N"], others: Any
) -> tuple[Float[Array, "L N"], Float[Array, "L U"]]:
    def advance(carry: Any, row: tuple) -> tuple[Any, tuple[Array, Array]]:
        step, action, later, live = row

        def wished(other: Any) -> Array:
            every = jax.tree.map(lambda own, like: own[None] + 0 * like, other, action)
            return jnp.exp(policy.log_prob(step, carry, every)).sum(where=live)

        logs = policy.log_prob(step, carry, action), jax.lax.map(wished, others)
        return jax.vmap(policy.memory.advance)(carry, action, later), logs

    later = jax.tree.map(functools.partial(jnp.roll, shift=-1, axis=0), observations)
    first = jax.vmap(policy.memory.first)(take(observations, 0))
    return jax.lax.scan(
        advance, first, (jnp.arange(len(live), dtype=jnp.int32), actions, later, live)
    )[1]

"""Whether a round of the actor-critic or PPO fits, and how it divides into minibatches."""

import math
from collections.abc import Iterator

import jax

from jaxpoac.core.devices import device_limit
from jaxpoac.core.errors import InputError
from jaxpoac.learn.actor_critic.constants import Constants
from jaxpoac.learn.actor_critic.replay import kept_steps
from jaxpoac.learn.selection.parallel_budget import ParallelBudget
from jaxpoac.networks.reader import Reader

_MINIBATCHES = 4


def round_fits(reader: Reader, width: int, length: int, batch: int) -> bool:
    return all(size <= device_limit() for _, size, _ in round_needs(reader, width, length, batch))


def round_needs(
    reader: Reader, width: int, length: int, batch: int
) -> Iterator[tuple[str, int, str]]:
    """Each large part of a round, its bytes, and how to make it smaller."""
    floats = reader.scaler.mean.size + 4 * reader.distribution.size + width
    floats += reader.observations.width * (reader.encoder is not None)
    steps = (length + 1) * batch
    yield "One round's steps", 24 * steps * floats, "Lower `batch`, `rollout_length` or `memory`."
    if (records := reader.records) is not None:
        rows = jax.eval_shape(lambda: records.read(records.first(records.observations.blank())))
        size = 12 * steps * len(rows) * (rows.shape[1] + 16)
        yield "The actions' records", size, "Lower `batch`, or set `records='off'`."
    for memory in reader.trained:
        size, what = memory.round_bytes(length, batch), f"{memory.name.capitalize()}'s events"
        yield what, size, "Lower `reach`, `batch` or `rollout_length`, or turn that part off."


def exploring_needs(
    reader: Reader, length: int, budget: ParallelBudget, constants: Constants
) -> Iterator[tuple[str, int, str]]:
    """The same, of the actor-critic's replay and bonus."""
    floats = kept_steps(reader, budget.reach) * (reader.observations.width + 2)
    size = 8 * floats * (budget.batch + constants.kept_episodes)
    yield "The episodes for replay", size, "Lower `batch`, or `kept_episodes` in `constants`."
    features = min(reader.fixed.observations.width, constants.bonus_features) + 1
    size = 8 * features**2 * (length * budget.batch + constants.bonus_steps)
    yield "The bonus's products", size, "Lower `batch`, or `bonus_features` in `constants`."


def check_divides(minibatches: int, batch: int, length: int, in_order: bool) -> None:
    if in_order and batch % minibatches:
        raise InputError(
            f"`minibatches` is {minibatches}, and must divide `batch`, which is {batch}: "
            "attention, a cell or an encoder trains on each environment's steps in order."
        )
    if batch * length % minibatches:
        raise InputError(
            f"`minibatches` is {minibatches}, and must divide a round's {batch * length:,} steps, "
            "which are `batch` times `rollout_length`."
        )


def usual_minibatches(batch: int, widening: float) -> int:
    """Their number and their size each grow with the root of how much wider the batch is."""
    wanted = _MINIBATCHES * 2 ** int(math.log2(widening) / 2)
    return max(math.gcd(wanted, batch), _MINIBATCHES)

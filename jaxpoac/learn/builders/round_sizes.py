"""Whether a round of the actor-critic or PPO fits, and how it divides into minibatches."""

import math

import jax

from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.errors import InputError, TooLargeError
from jaxpoac.memory.readings import Reader

_MINIBATCHES = 4


def round_fits(reader: Reader, width: int, length: int, batch: int) -> bool:
    try:
        check_round_fits(reader, width, length, batch)
    except TooLargeError:
        return False
    return True


def check_round_fits(reader: Reader, width: int, length: int, batch: int) -> None:
    floats = reader.scaler.mean.size + 4 * reader.distribution.size + width
    floats += reader.observations.width * (reader.encoder is not None)
    steps = (length + 1) * batch
    remedy = "Lower `batch`, `rollout_length` or `memory`."
    check_fits_device("One round's steps", 24 * steps * floats, remedy)
    if (records := reader.records) is not None:
        rows = jax.eval_shape(lambda: records.read(records.first(records.observations.blank())))
        size = 12 * steps * len(rows) * (rows.shape[1] + 16)
        check_fits_device("The actions' records", size, "Lower `batch`, or set `records='off'`.")
    if (attention := reader.attention) is not None:
        events = attention.reach + length
        size = 24 * (events * (batch * attention.event_size + 2 * length) + 2 * steps * length)
        check_fits_device("Attention's events", size, "Lower `reach`, `batch` or `rollout_length`.")


def check_divides(minibatches: int, batch: int, length: int, by_stream: bool) -> None:
    if by_stream and batch % minibatches:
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

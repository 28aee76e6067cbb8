"""From a user's `memory`, `encoder` and `actor` to the checked parts of a network policy."""

import dataclasses
import numbers
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.digits import shortened
from jaxpoac.core.errors import InputError, check_memory, choice
from jaxpoac.core.pytrees import ByIdentity
from jaxpoac.core.spaces import Box, Space
from jaxpoac.memory.attention import EventAttention
from jaxpoac.memory.cells import CELLS
from jaxpoac.memory.counts import WithCounts, counted_pairs
from jaxpoac.memory.readings import Reader
from jaxpoac.memory.records import MOST_ACTIONS, ActionRecords, cell_size
from jaxpoac.memory.scaling import Scaler
from jaxpoac.memory.traces import MOST_PRODUCTS, SKETCH, LastAction, LastSteps, OwnMemory, Traces
from jaxpoac.policies.distributions import distribution_for
from jaxpoac.policies.encoders import ConvEncoder, has_image
from jaxpoac.policies.modules import check_steady, output_shape, traced
from jaxpoac.policies.networks import OWN, Network, PartNames, trunk_inputs
from jaxpoac.policies.nnx import as_linen
from jaxpoac.policies.trunks import DefaultTrunk

DEFAULT_ACTOR = "jaxpoac"


class Parts(NamedTuple):
    """As `PartNames`, but with the user's own objects, and None for the default actor."""

    memory: Any
    encoder: Any
    actor: Any
    action_map: str
    attention: str
    records: str
    counts: str
    products: str
    step_embedding: str
    reach: int
    width: int
    heads: int
    auxiliary: bool


def network_parts(
    observations: Space, actions: Space, parts: Parts
) -> tuple[Reader, Network, PartNames]:
    """The reader has a blank scaler, and no variables."""
    joint = observations.masked or parts.records == "on"
    distribution = distribution_for(actions, joint, parts.action_map)
    encoder, seen = _encoder(parts.encoder, observations)
    fixed, cell = _split(parts.memory)
    cell_name = cell if isinstance(cell, str) else OWN
    if isinstance(cell, str):
        cell = CELLS[cell_name := choice("memory", cell, CELLS)](parts.width)
    fixed, fixed_name = _fixed(
        fixed, seen, shortened(actions), products=encoder is None and parts.products == "on"
    )
    records = attention = None
    if parts.records == "on":
        records = _records(seen, actions)
        if isinstance(fixed, Traces) and cell_size(seen, actions):
            # The records hold the board, so its traces would only add noise.
            fixed = dataclasses.replace(fixed, widest=SKETCH)
    if parts.counts == "on":
        if not counted_pairs(seen):
            raise InputError(
                "`counts='on'` needs two discrete parts of an observation that are alike."
            )
        fixed = WithCounts(fixed)
    if parts.attention == "on":
        attention = EventAttention(seen.width, shortened(actions).width, parts.reach)

    _check_outputs_fit(distribution.size, parts)
    scaler = Scaler.blank(_vector_size(fixed, seen, actions))
    reader = Reader(
        scaler, {}, observations, distribution, encoder, fixed, records, attention, cell
    )
    if cell is not None:
        _check_cell(reader)
    rows = _embedded_steps(parts)
    trunk = DefaultTrunk(parts.width, rows) if parts.actor is None else _trunk(parts.actor, reader)
    # Where actions and observations are many, predictions crowd out what the policy needs.
    few = encoder is None and observations.width * actions.width <= MOST_PRODUCTS
    predicted = observations.width * (few and parts.auxiliary)
    described = PartNames(
        _memory_name(fixed_name, None if cell is None else cell_name),
        "flat" if encoder is None else "conv" if isinstance(encoder, ConvEncoder) else OWN,
        DEFAULT_ACTOR if parts.actor is None else OWN,
        *parts[3:],
    )
    return reader, Network(trunk, distribution, parts.heads, parts.auxiliary, predicted), described


def with_last_action(memory: Any) -> Any:
    """A cell that comes alone then reads the last action beside the observation."""
    return ("", memory) if isinstance(as_linen(memory), nn.Module) else memory


def _check_outputs_fit(size: int, parts: Parts) -> None:
    """A weight is held with its gradient, the optimiser's two moments, and their updates."""
    check_fits_device(
        f"The last layer, with {size:,} outputs for the actions,",
        32 * size * (parts.heads + parts.auxiliary) * parts.width,
        "Lower `width`, or split the action into a tuple of smaller ones, which has no mask.",
    )


def _embedded_steps(parts: Parts) -> int:
    if parts.step_embedding == "off":
        return 0
    if parts.attention == "off" or parts.actor is not None:
        raise InputError(
            "`step_embedding='on'` needs attention, which keeps the step, and the default `actor`."
        )
    check_fits_device("The steps' embedding", 64 * parts.reach * parts.width, "Lower `reach`.")
    return parts.reach


def _encoder(given: Any, observations: Space) -> tuple[Any, Space]:
    """The module, if any, and the space of what the memory sees."""
    if isinstance(given, str):
        if choice("encoder", given, ("flat", "conv")) == "flat":
            return None, observations
        if not has_image(observations):
            raise InputError(
                "`encoder='conv'` needs an image: a box of three axes, or of pixels on two, at "
                "least 5 high and wide."
            )
        given = ConvEncoder(observations)
    if not isinstance(encoder := as_linen(given), nn.Module):
        raise InputError(f"encoder must be flat, conv, or a Linen or NNX module, not {given!r}.")
    output = traced(
        "encoder", lambda: encoder.init_with_output(jax.random.key(0), observations.blank())[0]
    )
    if not isinstance(output, jax.ShapeDtypeStruct) or output.ndim != 1:
        raise InputError(f"encoder must return one vector for one observation, not {output}.")
    return encoder, Box(output.shape)


def _records(observations: Space, actions: Space) -> ActionRecords:
    if not 0 < (actions.count or 0) <= MOST_ACTIONS:
        raise InputError(
            f"`records='on'` needs at most {MOST_ACTIONS:,} discrete actions, not {actions}."
        )
    return ActionRecords(observations, actions)


def _split(memory: Any) -> tuple[Any, Any]:
    """The fixed memory, or "" for the last action, and the cell or its name."""
    if isinstance(memory, str):
        fixed, _, name = "".join(memory.lower().split()).partition("+")
        if fixed in CELLS and not name:
            return "", fixed
        return int(fixed) if fixed.isdecimal() else fixed or memory or " ", name or None
    paired = isinstance(memory, tuple) and len(memory) == 2
    if paired and isinstance(cell := as_linen(memory[1]), nn.Module | str):
        return memory[0], cell
    return (0, as_linen(memory)) if isinstance(as_linen(memory), nn.Module) else (memory, None)


def _fixed(memory: Any, observations: Space, actions: Space, products: bool) -> tuple[Any, str]:
    if isinstance(memory, str) and not memory:
        return LastAction(observations, actions), ""
    if isinstance(memory, str):
        if choice("memory", memory, ("traces", *CELLS)) != "traces":
            raise InputError(f"memory can have one cell, which comes last, as in traces+{memory}.")
        return Traces(observations, actions, products), "traces"
    if isinstance(memory, numbers.Real):
        return LastSteps(observations, actions, check_memory(memory)), str(check_memory(memory))
    return OwnMemory(observations, ByIdentity(memory)), OWN


def _memory_name(fixed: str, cell: str | None) -> str:
    """`+own` is a user's cell that reads the last action."""
    if OWN in (fixed, cell):
        return OWN if fixed else f"+{OWN}"
    return "+".join(filter(None, (fixed, cell)))


def _vector_size(fixed: Any, observations: Space, actions: Space) -> int:
    observation = observations.blank()
    first = traced("memory.first", lambda: fixed.first(observation))
    later = traced(
        "memory.advance",
        lambda: fixed.advance(fixed.first(observation), actions.blank(), observation),
    )
    check_steady("memory.advance", first, later)
    return jax.eval_shape(fixed.read, first, observation).size


def _check_cell(reader: Reader) -> None:
    size = reader.scaler.mean.size

    def run() -> tuple[Any, Any]:
        hidden, row = reader.blank_hidden(), jnp.zeros(size, jnp.float32)
        variables = reader.cell.init(jax.random.key(0), hidden, row)
        if "params" not in variables:
            raise InputError("It has no parameters to train.")
        return hidden, reader.cell.init_with_output(jax.random.key(0), hidden, row)[0]

    before, (after, output) = traced(f"memory, as a recurrent cell with {size} inputs,", run)
    check_steady("The cell", before, after)
    if not isinstance(output, jax.ShapeDtypeStruct) or output.ndim != 1:
        raise InputError(f"The cell's output must be one vector, not {output}.")


def _trunk(actor: Any, reader: Reader) -> nn.Module:
    if not isinstance(trunk := as_linen(actor), nn.Module):
        raise InputError(f"actor must be an instance of a Linen or NNX module, not {actor!r}.")
    shape = output_shape(
        "actor", lambda row: trunk.init_with_output(jax.random.key(0), row)[0], trunk_inputs(reader)
    )
    if len(shape) != 1:
        raise InputError(
            f"actor must return a vector of features for one input, not shape {shape}."
        )
    return trunk

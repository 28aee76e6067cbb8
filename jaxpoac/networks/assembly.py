"""From an `Architecture` and a task's spaces to the checked parts of a network policy."""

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
from jaxpoac.memory.counts import WithCounts, counted_pairs
from jaxpoac.memory.records import MOST_ACTIONS, ActionRecords, cell_size
from jaxpoac.memory.traces import (
    MOST_PRODUCTS,
    SKETCH,
    LastAction,
    LastSteps,
    OwnMemory,
    Sums,
    Traces,
)
from jaxpoac.networks.architecture import DEFAULT_ACTOR, OWN, Architecture
from jaxpoac.networks.distributions import distribution_for
from jaxpoac.networks.encoders import ConvEncoder, has_image
from jaxpoac.networks.memories.attention import Attention
from jaxpoac.networks.memories.base import TrainedMemory
from jaxpoac.networks.memories.bilinear import Bilinear
from jaxpoac.networks.memories.cells import Recurrent
from jaxpoac.networks.memories.table import TRAINED_MEMORIES
from jaxpoac.networks.modules import check_steady, output_shape, traced
from jaxpoac.networks.network import Network, trunk_inputs
from jaxpoac.networks.nnx import as_linen
from jaxpoac.networks.reader import Reader
from jaxpoac.networks.scaling import Scaler
from jaxpoac.networks.trunks import DefaultTrunk


class Assembled(NamedTuple):
    reader: Reader
    """With a blank scaler, and no variables."""
    network: Network
    architecture: Architecture
    """With names in place of the user's objects."""


def assemble(observations: Space, actions: Space, parts: Architecture) -> Assembled:
    joint = observations.masked or parts.records == "on"
    distribution = distribution_for(actions, joint, parts.action_map)
    encoder, seen = _encoder(parts.encoder, observations)
    fixed, trained = _split(parts.memory)
    fixed, fixed_name = _fixed(
        fixed, seen, shortened(actions), products=encoder is None and parts.products == "on"
    )
    if isinstance(fixed, Traces) and parts.sums == "on":
        fixed = Sums(fixed.observations, fixed.actions, fixed.products)
    records = None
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

    _check_outputs_fit(distribution.size, parts)
    size = _vector_size(fixed, seen, actions)
    sizes = {"inputs": size, "observed": seen.width, "acted": shortened(actions).width}
    memories = _trained(trained, parts, sizes | {"width": parts.width, "reach": parts.reach})
    reader = Reader(
        Scaler.blank(size), {}, observations, distribution, encoder, fixed, records, memories
    )
    rows, usual = _embedded_steps(parts), parts.actor is DEFAULT_ACTOR
    trunk = DefaultTrunk(parts.width, rows) if usual else _trunk(parts.actor, reader)
    # Where actions and observations are many, predictions crowd out what the policy needs.
    few = encoder is None and observations.width * actions.width <= MOST_PRODUCTS
    predicted = observations.width * (few and parts.auxiliary)
    named = parts._replace(
        memory=_memory_name(fixed_name, trained),
        encoder="flat" if encoder is None else "conv" if isinstance(encoder, ConvEncoder) else OWN,
        actor=DEFAULT_ACTOR if usual else OWN,
    )
    network = Network(trunk, distribution, parts.heads, parts.auxiliary, predicted)
    return Assembled(reader, network, named)


def with_last_action(memory: Any) -> Any:
    """A cell that comes alone then reads the last action beside the observation."""
    return ("", memory) if isinstance(as_linen(memory), nn.Module) else memory


def _check_outputs_fit(size: int, parts: Architecture) -> None:
    """A weight is held with its gradient, the optimiser's two moments, and their updates."""
    check_fits_device(
        f"The last layer, with {size:,} outputs for the actions,",
        32 * size * (parts.heads + parts.auxiliary) * parts.width,
        "Lower `width`, or split the action into a tuple of smaller ones, which has no mask.",
    )


def _embedded_steps(parts: Architecture) -> int:
    if parts.step_embedding == "off":
        return 0
    if parts.attention == "off" or parts.actor is not DEFAULT_ACTOR:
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
                "`encoder='conv'` needs an image: a box of three or four axes, or of pixels on "
                "two, at least 5 high and wide."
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


def _split(memory: Any) -> tuple[Any, list[Any]]:
    """The fixed memory, or "" for the last action, and the trained ones or their names."""
    if isinstance(memory, str):
        fixed, *names = "".join(memory.lower().split()).split("+")
        if fixed in TRAINED_MEMORIES:
            return "", [fixed, *names]
        return int(fixed) if fixed.isdecimal() else fixed or memory or " ", [*filter(None, names)]
    paired = isinstance(memory, tuple) and len(memory) == 2
    if paired and isinstance(cell := as_linen(memory[1]), nn.Module | str):
        return memory[0], [
            choice("memory", cell, TRAINED_MEMORIES) if isinstance(cell, str) else cell
        ]
    return (0, [as_linen(memory)]) if isinstance(as_linen(memory), nn.Module) else (memory, [])


def _trained(given: list, parts: Architecture, sizes: dict[str, int]) -> tuple[TrainedMemory, ...]:
    if parts.copying == "on" and parts.attention == "off":
        raise InputError("`copying='on'` needs attention.")
    memories: list[TrainedMemory] = []
    memories += [Attention(copies=parts.copying == "on", **sizes)] * (parts.attention == "on")
    memories += [Bilinear(**sizes)] * (parts.filter == "on")
    for own in given:
        if isinstance(own, str):
            memories.append(TRAINED_MEMORIES[choice("memory", own, TRAINED_MEMORIES)](**sizes))
        else:
            memories.append(_checked_cell(Recurrent(cell=own, **sizes)))
    if len({memory.name for memory in memories}) < len(memories):
        raise InputError(f"memory can have one of each kind, such as a cell, not {parts.memory}.")
    return tuple(memories)


def _fixed(memory: Any, observations: Space, actions: Space, products: bool) -> tuple[Any, str]:
    if isinstance(memory, str) and not memory:
        return LastAction(observations, actions), ""
    if isinstance(memory, str):
        if choice("memory", memory, ("traces", *TRAINED_MEMORIES)) != "traces":
            raise InputError(f"A trained memory comes last, as in traces+{memory}.")
        return Traces(observations, actions, products), "traces"
    if isinstance(memory, numbers.Real):
        return LastSteps(observations, actions, check_memory(memory)), str(check_memory(memory))
    return OwnMemory(observations, ByIdentity(memory)), OWN


def _memory_name(fixed: str, trained: list[Any]) -> str:
    """`+own` is a user's cell that reads the last action."""
    if fixed == OWN or not all(isinstance(own, str) for own in trained):
        return OWN if fixed else f"+{OWN}"
    return "+".join(filter(None, (fixed, *trained)))


def _vector_size(fixed: Any, observations: Space, actions: Space) -> int:
    observation = observations.blank()
    first = traced("memory.first", lambda: fixed.first(observation))
    later = traced(
        "memory.advance",
        lambda: fixed.advance(fixed.first(observation), actions.blank(), observation),
    )
    check_steady("memory.advance", first, later)
    return jax.eval_shape(fixed.read, first, observation).size


def _checked_cell(memory: Recurrent) -> Recurrent:
    def run() -> tuple[Any, Any]:
        state, row = memory.first({}), jnp.zeros(memory.inputs, jnp.float32)
        output, variables = memory.cell.init_with_output(jax.random.key(0), state, row)
        if "params" not in variables:
            raise InputError("It has no parameters to train.")
        return state, output

    what = f"memory, as a recurrent cell with {memory.inputs} inputs,"
    before, (after, output) = traced(what, run)
    check_steady("The cell", before, after)
    if not isinstance(output, jax.ShapeDtypeStruct) or output.ndim != 1:
        raise InputError(f"The cell's output must be one vector, not {output}.")
    return memory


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

"""From a user's `memory` and `actor` to the checked parts of a network policy."""

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxpoac.core.errors import InputError, check_memory, choice
from jaxpoac.core.spaces import Space
from jaxpoac.memory.readings import Reader, Scaler
from jaxpoac.memory.traces import MOST_PRODUCTS, LastSteps, OwnMemory, Traces
from jaxpoac.policies.heads import head_for
from jaxpoac.policies.modules import output_shape
from jaxpoac.policies.networks import DefaultTrunk, Network
from jaxpoac.policies.nnx import as_linen


def network_parts(
    observations: Space, actions: Space, memory: Any, actor: Any
) -> tuple[Reader, Network]:
    """The reader has a blank scaler, and no variables for its cell."""
    head, (fixed, cell) = head_for(actions, observations.masked), _split(memory)
    fixed, observation = _fixed(fixed, observations, actions), observations.blank()
    first = _traced("memory.first", lambda: fixed.first(observation))
    later = _traced(
        "memory.advance",
        lambda: fixed.advance(fixed.first(observation), actions.blank(), observation),
    )
    _check_steady("memory.advance", first, later)
    inputs = size = jax.eval_shape(fixed.read, first, observation).size
    reader = Reader(fixed, Scaler.blank(size), None, cell)
    if cell is not None:
        inputs += _cell_outputs(reader, size)

    trunk = DefaultTrunk() if actor is None else as_linen(actor)
    if not isinstance(trunk, nn.Module):
        raise InputError(f"actor must be an instance of a Linen or NNX module, not {actor!r}.")
    shape = output_shape(
        "actor", lambda row: trunk.init_with_output(jax.random.key(0), row)[0], inputs
    )
    if len(shape) != 1:
        raise InputError(
            f"actor must return a vector of features for one input, not shape {shape}."
        )
    # Where actions and observations are many, predictions crowd out what the policy needs.
    few = observations.width * actions.width <= MOST_PRODUCTS
    return reader, Network(trunk, head, observations.width * few)


def _split(memory: Any) -> tuple[Any, Any]:
    if (
        isinstance(memory, tuple)
        and len(memory) == 2
        and isinstance(as_linen(memory[1]), nn.Module)
    ):
        return memory[0], as_linen(memory[1])
    return (0, as_linen(memory)) if isinstance(as_linen(memory), nn.Module) else (memory, None)


def _fixed(memory: Any, observations: Space, actions: Space) -> Any:
    if isinstance(memory, str):
        choice("memory", memory, ("traces",))
        return Traces(observations, actions)
    if isinstance(memory, numbers.Real):
        return LastSteps(observations, actions, check_memory(memory))
    return OwnMemory(observations, memory)


def _cell_outputs(reader: Reader, size: int) -> int:
    def run() -> tuple[Any, Any]:
        hidden, row = reader.blank_hidden(), jnp.zeros(size, jnp.float32)
        variables = reader.cell.init(jax.random.key(0), hidden[0], row)
        if "params" not in variables:
            raise InputError("It has no parameters to train.")
        carry, output = dataclasses.replace(reader, cell_variables=variables).recur(hidden, row)
        return hidden[0], (carry, output)

    before, (after, output) = _traced(f"memory, as a recurrent cell with {size} inputs,", run)
    _check_steady("The cell", before, after)
    if not isinstance(output, jax.ShapeDtypeStruct) or output.ndim != 1:
        raise InputError(f"The cell's output must be one vector, not {output}.")
    return output.size


def _traced(what: str, function: Callable[[], Any]) -> Any:
    try:
        return jax.eval_shape(function)
    # A user's code can raise anything.
    except Exception as error:
        raise InputError(
            f"{what} failed when JAX traced it. {type(error).__name__}: {error}"
        ) from error


def _check_steady(what: str, before: Any, after: Any) -> None:
    old, new = (
        jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)
        for tree in (before, after)
    )
    if old != new:
        raise InputError(
            f"{what} must keep the carry's shapes and dtypes, but turned {old} into {new}."
        )

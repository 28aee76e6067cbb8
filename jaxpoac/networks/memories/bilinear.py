"""A learned filter: `h' ∝ B(event) h`, where the matrix B is affine in the event.

Bayes' rule for a hidden state has this form, and so has the update of a predictive state.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.devices import accelerator_room
from jaxpoac.networks.memories.base import TrainedMemory
from jaxpoac.networks.modules import Variables

STATES = 32
_OPERATORS = 8
"""A longer event is projected to so many numbers, by a learned matrix."""
_DRIFT = 0.3
"""About how far one event turns the state before training."""
GAIN = 3.0
"""On the operators, so that they learn faster. A swap's matrix is far from the identity."""


class Bilinear(TrainedMemory):
    name, reaches_heads = "filter", True

    def init(self, key: PRNGKeyArray) -> Variables:
        keys, size = jax.random.split(jax.random.fold_in(key, 3), 3), self.observed + self.acted
        count, draw = min(size, _OPERATORS) + 1, functools.partial(jax.random.normal, dtype="f")
        deviation = _DRIFT / GAIN / (count * STATES) ** 0.5
        params = {
            "start": draw(keys[0], (STATES,)),
            "operators": deviation * draw(keys[1], (count, STATES, STATES)),
        }
        if size > _OPERATORS:
            params["projection"] = draw(keys[2], (size, _OPERATORS)) / size**0.5
        return {"params": params}

    def first(self, variables: Variables) -> Float[Array, " H"]:
        return variables["params"]["start"]

    def step(self, variables: Variables, state: Array, event: Array, scaled: Array) -> Any:
        params = variables["params"]
        moved = _moved(params["operators"], state, self._weights(params, event, scaled))
        return (_normalised(moved),) * 2

    def unroll(
        self, variables: Variables, states: Array, events: Array, scaled: Array, begins: Array
    ) -> Float[Array, "L N H"]:
        params = variables["params"]
        rows = params, states, self._weights(params, events, scaled), begins
        return jax.lax.platform_dependent(*rows, cpu=in_turn, default=in_parallel)

    def after(self, variables: Variables, states: Array, *rows: Any) -> Float[Array, "N H"]:
        return self.unroll(variables, states, *rows)[-1]

    def round_bytes(self, length: int, batch: int) -> int:
        # Only `in_parallel` holds a matrix for each step and pass.
        rows = 3 * (_OPERATORS + 1) if accelerator_room() is None else length.bit_length() * STATES
        return 8 * rows * length * batch * STATES

    def _weights(self, params: dict, action: Array, scaled: Array) -> Float[Array, "*batch G"]:
        """Of the operators. The last is 1."""
        event = jnp.concatenate([scaled[..., : self.observed], action], axis=-1)
        event = event @ params["projection"] if "projection" in params else event
        return jnp.concatenate([event, jnp.ones_like(event[..., :1])], axis=-1)


@jax.custom_vjp
def in_turn(
    params: dict,
    states: Float[Array, "N H"],
    weights: Float[Array, "L N G"],
    begins: Bool[Array, "L N"],
) -> Float[Array, "L N H"]:
    """Only the states' gradient needs a loop. The others are found for all steps at once."""
    return _forward(params, states, weights, begins)[0]


def _forward(params: dict, states: Array, weights: Array, begins: Array) -> tuple[Array, tuple]:
    def advance(states: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        moved = _moved(params["operators"], _begun(params, states, row[1]), row[0])
        return _normalised(moved), moved

    moved = jax.lax.scan(advance, states, (weights, begins))[1]
    return _normalised(moved), (params, states, weights, begins, moved)


def _backward(saved: tuple, wanted: Float[Array, "L N H"]) -> tuple:
    params, states, weights, begins, moved = saved
    transposed, after = params["operators"].swapaxes(1, 2), _normalised(moved)

    def back_up(later: Array, row: tuple[Array, ...]) -> tuple[Array, Any]:
        wanted, state, scale, weights, begins = row
        pull = wanted + later
        pull = scale * (pull - state * (pull * state).mean(axis=-1, keepdims=True))
        earlier = _moved(transposed, pull, weights)
        return jnp.where(begins[:, None], 0, earlier), (pull, earlier)

    rows = wanted, after, _scale(moved), weights, begins
    found: Any = jax.lax.scan(back_up, jnp.zeros_like(states), rows, reverse=True)
    first, (pulls, earlier) = found
    before = _begun(params, jnp.concatenate([states[None], after[:-1]]), begins)

    def steps(params: dict, weights: Array) -> Array:
        return _moved(params["operators"], before, weights)

    by_params, by_weights = jax.vjp(steps, params, weights)[1](pulls)
    by_start = jnp.tensordot(jnp.float32(begins), earlier, 2)
    return by_params | {"start": by_start}, first, by_weights, None


in_turn.defvjp(_forward, _backward)


def in_parallel(
    params: dict,
    states: Float[Array, "N H"],
    weights: Float[Array, "L N G"],
    begins: Bool[Array, "L N"],
) -> Float[Array, "L N H"]:
    """The same with no loop, if the last weight is 1.

    Each pass doubles the steps whose matrices have been multiplied.
    """
    identity, changes = jnp.eye(STATES, dtype=jnp.float32)[None, None], GAIN * params["operators"]
    operators = jnp.concatenate([changes[:-1], changes[-1:] + identity[0]])
    products, span = jnp.tensordot(weights, operators, 1), 1
    steps = jnp.arange(len(weights), dtype=jnp.int32)[:, None]
    began = jax.lax.cummax(jnp.where(begins, steps, -1), axis=0)
    while span < len(weights):
        earlier, joins = jnp.roll(products, span, axis=0), steps - span >= began.clip(0)
        products = matmul(jnp.where(joins[..., None, None], earlier, identity), products)
        if span.bit_length() % 3 == 0:
            products = _rescaled(products, (2, 3))
        span *= 2
    first = jnp.where(began[..., None] >= 0, params["start"][None, None], states[None])
    return _normalised(_rescaled((first[..., None] * products).sum(axis=2), (2,)))


def _rescaled(values: Array, axes: tuple[int, ...]) -> Array:
    """To stay within float32. The states are normalised, and so do not depend on this scale."""
    return values / jax.lax.stop_gradient(jnp.abs(values).max(axes, keepdims=True).clip(1e-30))


def _begun(params: dict, states: Float[Array, "*batch H"], begins: Bool[Array, "*batch"]) -> Array:
    return jnp.where(begins[..., None], jnp.broadcast_to(params["start"], states.shape), states)


def _moved(
    operators: Float[Array, "G H H"],
    state: Float[Array, "*batch H"],
    weights: Float[Array, "*batch G"],
) -> Float[Array, "*batch H"]:
    pairs = jax.lax.collapse(weights[..., None] * state[..., None, :], -2)
    return state + GAIN * (pairs @ operators.reshape(-1, STATES))


def _normalised(state: Float[Array, "*batch H"]) -> Float[Array, "*batch H"]:
    return state * _scale(state)


def _scale(state: Float[Array, "*batch H"]) -> Float[Array, "*batch 1"]:
    return jax.lax.rsqrt((state**2).mean(axis=-1, keepdims=True) + 1e-12)

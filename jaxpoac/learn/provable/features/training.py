"""One round of Optax steps on the actor: copy a better start if there is one, then ascend."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.masks import only_legal
from jaxpoac.core.pytrees import take
from jaxpoac.core.sampling import draw, thresholds
from jaxpoac.learn.provable.features.optimizers import StackedOptimizer
from jaxpoac.learn.provable.features.starts import Proposal, emphasis
from jaxpoac.learn.provable.features.value import Design, forecast
from jaxpoac.networks.modules import Variables, apply_rows

_COPYING, _ASCENDING = 32, 16
_MINIBATCH = 128
# Saturated logits have no slope, and the next round may want other actions.
_LOGIT_PENALTY = 1e-4


class Trainee(NamedTuple):
    variables: Variables
    optimizer_state: Any


def logits_by_step(
    module: nn.Module, variables: Variables, inputs: Float[Array, "H N S"]
) -> Float[Array, "H N A"]:
    return jax.vmap(lambda own, rows: apply_rows(module, own, rows))(variables, inputs)


def train(
    key: PRNGKeyArray,
    module: nn.Module,
    optimizer: StackedOptimizer,
    trainee: Trainee,
    inputs: Float[Array, "H N S"],
    design: Design,
    leader: Proposal,
    copies: Bool[Array, ""],
    optimism: Float[Array, ""],
) -> Trainee:
    """Ascend the optimistic value, linearised at `leader`, after copying it if told to.

    Samples are drawn in proportion to the value's slope in their probability, so the gradients
    have the same size at every step and in any unit of reward.
    """
    chosen = (leader.actions == design.action).astype(jnp.float32)
    slope = jax.grad(lambda chosen: forecast(design, chosen).optimistic(optimism))(chosen)
    visited = jnp.where(design.live, emphasis(leader.forecast.weights, design.share), 0)
    slope, visited, wanted, taken = (
        values.reshape(inputs.shape[:2])
        for values in (slope, visited, leader.actions, design.action)
    )
    legal = None if design.legal is None else design.legal.reshape(*inputs.shape[:2], -1)
    copying = copies & (jnp.arange(_COPYING + _ASCENDING) < _COPYING)
    drawn = _draw(key, jnp.stack([jnp.abs(slope), visited]), copying)

    steps = jnp.arange(len(inputs), dtype=jnp.int32)

    def loss(params: Any, step: Array, rows: Array, copying: Array) -> Float[Array, ""]:
        """Of one step's parameters, on that step's minibatch."""
        variables = {**take(trainee.variables, step), "params": params}
        logits = apply_rows(module, variables, inputs[step, rows])
        action = jnp.where(copying, wanted[step, rows], taken[step, rows])
        picks = jax.nn.one_hot(action, logits.shape[-1], dtype=bool)
        allowed = only_legal(logits, None if legal is None else legal[step, rows])
        log_prob = jnp.where(picks, jax.nn.log_softmax(allowed), 0).sum(axis=-1)
        gain = jnp.where(copying, log_prob, jnp.sign(slope[step, rows]) * jnp.exp(log_prob))
        return (_LOGIT_PENALTY * logits.var(axis=-1) - gain).mean()

    def descend(carry: tuple, update: tuple[Array, Array, Array]) -> tuple[tuple, None]:
        (params, state, average), (rows, copying, rate) = carry, update

        def loss_at(params: Any, step: Array) -> Float[Array, ""]:
            return loss(params, step, rows[step], copying)

        losses, gradient = jax.vmap(jax.value_and_grad(loss), (0, 0, 0, None))(
            params, steps, rows, copying
        )
        # Optax mixes its step count with floats.
        with jax.numpy_dtype_promotion("standard"), jax.default_matmul_precision("highest"):
            updates, state = optimizer.update(
                gradient, state, params, losses=losses, loss_at=loss_at
            )
        params = optax.apply_updates(params, updates)
        average = jax.tree.map(
            lambda old, new: old + rate.astype(old.dtype) * (new - old), average, params
        )
        return (params, state, average), None

    # The mean of the last iterates is free of most of the minibatches' noise.
    counted = jnp.arange(1 - _COPYING, 1 + _ASCENDING, dtype=jnp.float32)
    params = trainee.variables["params"]
    (_, state, params), _ = jax.lax.scan(
        descend,
        (params, trainee.optimizer_state, params),
        (drawn, copying, 1 / jnp.maximum(counted, 1)),
    )
    return Trainee({**trainee.variables, "params": params}, state)


def _draw(key: PRNGKeyArray, weights: Float[Array, "2 H N"], second: Bool[Array, " T"]) -> Array:
    """Minibatches `[T,H,B]`, each by the first or the second weights."""
    updates, horizon = len(second), weights.shape[1]
    row = horizon * second.astype(jnp.int32)[:, None] + jnp.arange(horizon, dtype=jnp.int32)[None]
    shape = (updates, horizon, _MINIBATCH)
    uniform = jax.random.uniform(key, shape, jnp.float32)
    return draw(thresholds(weights), jnp.broadcast_to(row[..., None], shape), uniform)

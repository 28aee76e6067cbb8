"""Exact policy gradient on `start @ V`, for one starting policy. Batch it with `vmap`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxpoac.core import linalg
from jaxpoac.core.pytrees import select
from jaxpoac.geometry.bellman import Tables, bellman_system, policy_value

CLIPPED_SGD = optax.chain(optax.clip_by_global_norm(10.0), optax.sgd(0.05))
"""The optimiser of Anderson and Montúfar's experiments."""

MAX_POLISH_STEPS = 2000
# Longer moves would hop between basins, which gradient flow cannot do.
_LONGEST_MOVE = 0.1
_SUFFICIENT_RISE = 0.3


class Slope(NamedTuple):
    policy: Float[Array, "O A"]
    objective: Float[Array, ""]
    advantage: Float[Array, "O A"]
    """The gradient of the objective, less its mean under the policy at each observation."""
    visits: Float[Array, " O"]

    @property
    def stationarity(self) -> Float[Array, ""]:
        """The most that any policy gains to first order: zero just at stationary points."""
        return self.advantage.max(axis=-1).sum(axis=-1)


def slope(model: Tables, start: Float[Array, " S"], policy: Float[Array, "O A"]) -> Slope:
    def objective(policy: Array, bonus: Array) -> Array:
        matrix, rewards = bellman_system(model, model.emission @ policy)
        return start @ linalg.solve(matrix, rewards + model.emission @ bonus)

    # The derivative in a bonus paid on each observation is its discounted number of visits.
    value, (gradient, visits) = jax.value_and_grad(objective, (0, 1))(
        policy, jnp.zeros(len(policy))
    )
    return Slope(policy, value, gradient - jnp.sum(policy * gradient, 1, keepdims=True), visits)


def softmax_ascent(
    model: Tables,
    start: Float[Array, " S"],
    logits: Float[Array, "O A"],
    optimizer: optax.GradientTransformation,
    steps: int,
) -> Float[Array, "steps+1 O A"]:
    """The policies that `optimizer` passes through, from the first to the last."""
    optimizer = optax.with_extra_args_support(optimizer)

    def loss(logits: Float[Array, "O A"]) -> Float[Array, ""]:
        return -start @ policy_value(model, jax.nn.softmax(logits))

    def step(carry: tuple, _: None) -> tuple[tuple, Array]:
        logits, state = carry
        value, gradient = jax.value_and_grad(loss)(logits)
        extras = {"value": value, "grad": gradient, "value_fn": loss}
        updates, state = optimizer.update(gradient, state, logits, **extras)
        logits = optax.apply_updates(logits, updates)
        return (logits, state), logits

    _, path = jax.lax.scan(step, (logits, optimizer.init(logits)), length=steps)
    return jax.nn.softmax(jnp.concatenate([logits[None], path]))


def polish(
    model: Tables, start: Float[Array, " S"], policy: Float[Array, "O A"], tolerance: float
) -> Slope:
    """Projected gradient ascent until the stationarity test passes, or the steps run out.

    Softmax gradients vanish near the boundary, where most maxima are. Dividing each row by its
    visits lets rare observations converge as fast as common ones.
    """
    project = jax.vmap(optax.projections.projection_simplex)

    def unfinished(carry: tuple[Int[Array, ""], Slope, Array]) -> Array:
        count, here, _ = carry
        return (count < MAX_POLISH_STEPS) & (here.stationarity > tolerance)

    def step(carry: tuple[Int[Array, ""], Slope, Array]) -> tuple[Array, Slope, Array]:
        count, here, rate = carry
        direction = here.advantage / jnp.maximum(here.visits, 1e-12)[:, None]
        move = project(here.policy + rate * direction) - here.policy
        longest = jnp.abs(move).max(axis=1, keepdims=True)
        move /= jnp.maximum(1, longest / _LONGEST_MOVE)
        there = slope(model, start, here.policy + move)
        rises = there.objective - here.objective >= _SUFFICIENT_RISE * jnp.sum(
            here.advantage * move
        )
        rate = jnp.where(rises, jnp.minimum(2 * rate, 1e6), rate / 4)
        return count + 1, select(rises, there, here), rate

    first = (jnp.int32(0), slope(model, start, policy), jnp.float64(0.1))
    return jax.lax.while_loop(unfinished, step, first)[1]

"""Starts for the actor: policies linear in the features, found by backward and forward sweeps.

Gradient ascent alone stalls, because the bonus has no slope towards features that a policy does
not reach. So the first sweep pushes the critic in a random direction instead.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.linalg import inverse_root
from jaxpoac.core.masks import only_legal
from jaxpoac.core.pytrees import select, take
from jaxpoac.learn.provable.features.value import (
    Design,
    Forecast,
    baseline_weights,
    blend,
    forecast,
    gram,
    group_mean,
)

STARTS = 8
_PASSES = 3
# The weight that all the data keeps, so that a policy is sensible where it does not go.
_BACKGROUND = 0.02


class Proposal(NamedTuple):
    actions: Int[Array, "H J m"]
    """The policy's action at each sample's window."""
    forecast: Forecast


def propose(design: Design, actions: Int[Array, "H J m"]) -> Proposal:
    return Proposal(actions, forecast(design, (actions == design.action).astype(jnp.float32)))


def best_start(
    key: PRNGKeyArray, design: Design, recent: Forecast, optimism: Float[Array, ""], actions: int
) -> Proposal:
    """Half of the starts begin from where the `recent` policy goes, and half from all the data."""
    horizon, _, _, size = design.features.shape
    pooled_root = _pooled_root(design)

    def climb(key: PRNGKeyArray, resumes: Array) -> Proposal:
        push = jax.random.normal(key, (horizon, size), jnp.float32)
        push *= jnp.maximum(optimism, 0) / jnp.linalg.norm(push, axis=1, keepdims=True)

        def one_pass(index: Int[Array, ""], previous: Proposal) -> Proposal:
            _, spread, weights, means = previous.forecast
            slope = optimism / spread * matmul(means[:, None], design.root)[:, 0]
            tilt = jnp.where(index == 0, push, slope)
            found = propose(design, _backward(design, pooled_root, weights, tilt, actions))
            gain = found.forecast.optimistic(optimism) - previous.forecast.optimistic(optimism)
            return select((index == 0) | (gain > 0), found, previous)

        origin = recent._replace(weights=jnp.where(resumes, recent.weights, design.share))
        return jax.lax.fori_loop(0, _PASSES, one_pass, Proposal(design.action, origin))

    found = jax.vmap(climb)(jax.random.split(key, STARTS), jnp.arange(STARTS) % 2 == 0)
    return take(found, found.forecast.optimistic(optimism).argmax())


def emphasis(weights: Float[Array, "*H J m"], share: Float[Array, "*H J 1"]) -> Array:
    """How much each sample matters to a policy with these forecast weights."""
    return jnp.maximum(weights, 0) + _BACKGROUND * share


def _pooled_root(design: Design) -> Float[Array, "H ..."]:
    """For regressions on all the data: one root a step or, under a mask, one for each action.

    An action's regression then covers only the samples where it was legal. Those are not centred,
    so it has a constant.
    """
    horizon, _, _, size = design.features.shape
    if design.legal is None:
        return inverse_root(gram(design.features.reshape(horizon, -1, size)), 1.0)
    rows, present = _with_constant(design.features), design.share > 0

    def of_action(legal: Bool[Array, "H J m"]) -> Float[Array, "H d+1 d+1"]:
        covered = jnp.where((legal & present)[..., None], rows, 0)
        return inverse_root(gram(covered.reshape(horizon, -1, size + 1)), 1.0)

    return jax.lax.map(of_action, jnp.moveaxis(design.legal, -1, 0)).swapaxes(0, 1)


def _with_constant(features: Float[Array, "... d"]) -> Float[Array, "... d+1"]:
    return jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1)


def _scores(data: Design, root: Array, gains: Float[Array, "A J m"]) -> Float[Array, "A J m"]:
    """Each action's `gains` at one step, as fitted by the features."""
    rows = data.features if data.legal is None else _with_constant(data.features)
    totals = jnp.tensordot(gains, rows, 2, precision="highest")
    if data.legal is None:
        slopes = matmul(matmul(totals, root), root.T)
        scores = jnp.einsum("ad,jmd->ajm", slopes, rows, precision="highest")
        return scores + data.share.max() * gains.sum(axis=(1, 2), keepdims=True)
    slopes = matmul(matmul(totals[:, None], root), root.swapaxes(1, 2))[:, 0]
    scores = jnp.einsum("ad,jmd->ajm", slopes, rows, precision="highest")
    return only_legal(scores, jnp.moveaxis(data.legal, -1, 0))


def _backward(
    design: Design,
    pooled_root: Float[Array, "H ..."],
    weights: Float[Array, "H J m"],
    tilt: Float[Array, "H d"],
    actions: int,
) -> Int[Array, "H J m"]:
    """Greedy actions and their link, last step first. `tilt` is the bonus, in whitened units."""

    def total(values: Float[Array, "... J m"], data: Design) -> Float[Array, "... d"]:
        return jnp.tensordot(values, data.features, 2, precision="highest")

    def back_up(critic: Float[Array, " d"], step: tuple) -> tuple[Array, Array]:
        data, pooled, weights, tilt = step
        target = data.reward + matmul(data.next_features, critic)
        baseline = group_mean(baseline_weights(data) * target)
        advantage = jnp.where(data.live, data.importance * (target - baseline), 0)

        # Regressing weighted advantages on all the data needs no factorisation per start.
        taken = data.action[None] == jnp.arange(actions, dtype=jnp.int32)[:, None, None]
        gains = jnp.where(taken, (emphasis(weights, data.share) * advantage)[None], 0)
        greedy = _scores(data, pooled, gains).argmax(axis=0).astype(jnp.int32)

        outcome = baseline + jnp.where(greedy == data.action, advantage, 0)
        outcome = jnp.where(data.live, outcome, target)
        whitened = matmul(total(blend(outcome, data), data), data.root)
        return matmul(data.root, whitened + tilt), greedy

    last = jnp.zeros(tilt.shape[-1], jnp.float32)
    return jax.lax.scan(back_up, last, (design, pooled_root, weights, tilt), reverse=True)[1]

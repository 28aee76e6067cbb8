"""Maximising the optimistic value by backward and forward sweeps, from many starts at once.

The objective is a policy's estimated value plus `optimism * spread`. The spread is the root of
the expected leverage summed over all steps: one ellipsoid for the whole critic. A separate bonus
per step would let many slightly uncertain steps outbid the one step that reaches a new belief.

The starts lie on the last axis of every array, where they vectorise best. With K-step futures,
the axes marked O run over futures, and occupancies and critics are of a past and a future.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import SHORT, matmul, short_sum
from jaxpoac.core.devices import scan_steps
from jaxpoac.core.masks import only_legal
from jaxpoac.learn.provable.tabular.operators import Operators
from jaxpoac.learn.provable.tabular.sketches import WholeMix
from jaxpoac.memory.windows import Windows, at_next_window

_PASSES = 3


class Candidates(NamedTuple):
    actions: Int[Array, "H W K"]
    occupancy: Float[Array, "H W K"]
    value: Float[Array, " K"]
    """In the model's units, without the bonus."""
    spread: Float[Array, " K"]


def sweep(
    key: PRNGKeyArray,
    model: Operators,
    typical: Float[Array, "H W"],
    occupancy: Float[Array, "H W K"],
    optimism: Float[Array, " K"],
    sketch: WholeMix,
) -> Candidates:
    """Alternate the best actions for an occupancy with the occupancy of those actions.

    The spread's gradient is blind to beliefs that the occupancy does not reach, so the first
    pass pushes each optimistic critic in a random direction instead. `typical` is the occupancy
    of all the data: it starts the episodes, and stands in where a policy does not go.
    """
    horizon, starts, windows = len(typical), len(optimism), sketch.windows
    push_key, tie_key = jax.random.split(key)
    pushes = jax.random.normal(push_key, (horizon, model.root.shape[-1], starts), jnp.float32)
    pushes *= jnp.maximum(optimism, 0)[None, None] / jnp.linalg.norm(pushes, axis=1, keepdims=True)
    ties = 1e-4 * jax.random.uniform(tie_key, (horizon, windows.actions, starts), jnp.float32)

    def one_pass(index: Int[Array, ""], previous: Candidates) -> Candidates:
        mixes = _mixes(previous.occupancy + 1e-3 * typical[..., None], windows)
        push = jnp.where(index == 0, pushes, 0)
        slope = jnp.where(index == 0, 0, optimism / (2 * previous.spread + 1e-6))
        actions = _backward(model, mixes, push, slope, ties, sketch)
        return _forward(model, actions, typical[0], sketch)

    zeros = jnp.zeros_like(optimism)
    blank = Candidates(
        jnp.zeros((horizon, windows.count, starts), jnp.int32), occupancy, zeros, zeros
    )
    return jax.lax.fori_loop(0, _PASSES, one_pass, blank)


def _backward(
    model: Operators,
    mixes: Float[Array, "H Z O K"],
    pushes: Float[Array, "H D K"],
    slope: Float[Array, " K"],
    ties: Float[Array, "H A K"],
    sketch: WholeMix,
) -> Int[Array, "H W K"]:
    """The greedy actions, with the bonus linearised at `mixes`."""
    windows, own = sketch.windows, sketch.own()[:, None, :, None]
    constant = sketch.constant()[None, None, :, None]
    slope = slope.reshape(1, 1, 1, -1)

    def back_up(critic: Float[Array, "W K"], step: tuple) -> tuple[Array, Array]:
        (flow, reward, root, _, allowed), mix, push, tie = step
        share, mix = _by_window(mix, windows)[:, None, None], sketch.features(mix)[:, None]
        whitened = _apply(root.swapaxes(-1, -2), mix)
        leverage = short_sum(whitened**2, axis=2)[:, :, None]
        # Each (window, action) contributes a vector to the link of its past.
        parts = reward[..., None] + _apply(flow, at_next_window(critic, windows))
        parts += _apply(root, 2 * slope * share * whitened + jnp.sqrt(share) * push[None, None])
        parts += slope * leverage * (own - 2 * share * constant)
        scores = short_sum(parts * mix, axis=2) + tie[None] * share[:, 0]
        scores = only_legal(scores, None if allowed is None else allowed[..., None])
        action = scores.argmax(axis=1).astype(jnp.int32)
        chosen = jnp.where(_one_hot(action, windows)[:, :, None], parts, 0)
        return sketch.link(short_sum(chosen, axis=1)).reshape(critic.shape), action

    last = jnp.zeros((windows.pasts * mixes.shape[2], mixes.shape[-1]), jnp.float32)
    return scan_steps(back_up, last, (model, mixes, pushes, ties), reverse=True)[1]


def _forward(
    model: Operators,
    actions: Int[Array, "H W K"],
    first_windows: Float[Array, " W"],
    sketch: WholeMix,
) -> Candidates:
    windows = sketch.windows

    def advance(occupancy: Float[Array, "W K"], step: tuple) -> tuple[Array, Any]:
        (flow, reward, root, ending, _), action = step
        mix = _mixes(occupancy, windows)
        share, mix = _by_window(mix, windows)[:, None], sketch.features(mix)[:, None]
        mass = jnp.where(_one_hot(action, windows), _by_window(occupancy, windows)[:, None], 0)
        value = short_sum(mass / share * short_sum(reward[..., None] * mix, axis=2), axis=1)
        leverage = short_sum(mass * short_sum(_apply(root.swapaxes(-1, -2), mix) ** 2, 2), axis=1)
        # Estimated flows can be negative, and optimism would exploit that step after step.
        arrivals = jnp.maximum(_apply(flow.swapaxes(-1, -2), mix), 0) + 1e-12
        lost = 0 if ending is None else short_sum(ending[..., None] * mix, axis=2).clip(0)
        arrivals *= (mass / (short_sum(arrivals, axis=2) + lost))[:, :, None]
        reached = short_sum(arrivals.reshape(-1, *occupancy.shape), axis=0)
        return reached, (occupancy, short_sum(value, axis=0), short_sum(leverage, axis=0))

    first = jnp.broadcast_to(first_windows[:, None], (len(first_windows), actions.shape[-1]))
    _, (occupancy, values, leverages) = scan_steps(advance, first, (model, actions))
    return Candidates(actions, occupancy, values.sum(axis=0), jnp.sqrt(leverages.sum(axis=0)))


def _mixes(occupancy: Float[Array, "*H W K"], windows: Windows) -> Float[Array, "*H Z O K"]:
    """The distribution of the observation, given each past."""
    blocks = occupancy.reshape(*occupancy.shape[:-2], windows.pasts, -1, occupancy.shape[-1])
    blocks += 1e-12
    return blocks / short_sum(blocks, axis=-2)[..., None, :]


def _by_window(masses: Float[Array, "... K"], windows: Windows) -> Float[Array, "W K"]:
    """Sum over whatever follows the current observation."""
    return short_sum(masses.reshape(windows.count, -1, masses.shape[-1]), axis=1)


def _one_hot(action: Int[Array, "W K"], windows: Windows) -> Bool[Array, "W A K"]:
    return jnp.arange(windows.actions, dtype=jnp.int32)[None, :, None] == action[:, None]


def _apply(
    matrices: Float[Array, "W A I J"], vectors: Float[Array, "W #A J K"]
) -> Float[Array, "W A I K"]:
    size = matrices.shape[-1]
    if size > SHORT:
        return matmul(matrices, vectors)
    first, *rest = (matrices[..., j, None] * vectors[:, :, None, j] for j in range(size))
    return sum(rest, first)

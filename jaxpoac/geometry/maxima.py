"""Where policy gradient ends up: local maxima, and how the best one depends on the start."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.geometry.ascent import CLIPPED_SGD, Slope, polish, softmax_ascent
from jaxpoac.geometry.bellman import (
    Tables,
    check_policies,
    in_float64,
    policy_values,
    standardised,
    tables,
)
from jaxpoac.models.tabular import Tabular

MAX_STATES = 256
# Both are in units of half the range of the rewards.
STATIONARITY_TOLERANCE = 1e-5
_SAME_OBJECTIVE = 1e-4


class Maximum(NamedTuple):
    """A point that passed the stationarity test, standing for all the runs that ended with it."""

    objective: float
    policy: Float[np.ndarray, "O A"]
    values: Float[np.ndarray, " S"]
    runs: int
    strict: bool
    """Proved a strict local maximum: deterministic, with every other action downhill."""


class Landscape(NamedTuple):
    maxima: list[Maximum]
    """Best first."""
    objectives: Float[np.ndarray, " N"]
    basin: Int[np.ndarray, " N"]
    """Each run's index in `maxima`, or -1 if it did not pass the stationarity test."""
    paths: Float[np.ndarray, "N steps+2 O A"]
    """Each run's first policy, its policy after each optimiser step, and its last."""

    @property
    def spread(self) -> float:
        return float(np.ptp(self.objectives))


class Piece(NamedTuple):
    """The best policy found for the starts `(1 - t) * first + t * last`, `low <= t <= high`."""

    low: float
    high: float
    policy: Float[np.ndarray, "O A"]
    values: Float[np.ndarray, " S"]


@in_float64
def landscape(
    model: Tabular,
    key: PRNGKeyArray,
    runs: int = 50,
    *,
    optimizer: optax.GradientTransformation = CLIPPED_SGD,
    steps: int = 350,
) -> Landscape:
    """Run policy gradient from uniformly random policies, and group the points where it stops.

    Each run takes `steps` of `optimizer` on softmax logits, with rewards scaled to span -1 to 1,
    and then projected gradient steps until it is stationary.

    It takes up to 256 states. A run is stationary once no policy gains more than 1e-5 of half the
    rewards' range, to first order. Two runs share a maximum if they, and the policy halfway between
    them, are level to 1e-4 of that.

    Args:
        model: A model whose tables or matrices are known.
        key: A JAX random key.
        runs: How many random policies to start from.
        optimizer: Any Optax optimiser.
        steps: Its number of steps. Up to 2,000 projected ones follow.

    Returns:
        The `maxima`, best first. `strict` marks a proved one: a deterministic policy with every
            other action downhill. Any other may lie on a plateau.

    Examples:
        >>> found = geometry.landscape(model, jax.random.key(0))
        >>> [round(maximum.objective, 3) for maximum in found.maxima]
        [6.636, 6.5, 5.978]
    """
    arrays = tables(model)
    starts = np.broadcast_to(model.start, (check_count("runs", runs), model.states))
    paths, ends = _run_all(arrays, starts, key, optimizer, check_count("steps", steps, 0))
    end_values = np.asarray(policy_values(arrays, ends.policy))
    objectives = end_values @ model.start
    heights = np.asarray(policy_values(standardised(arrays), ends.policy)) @ model.start
    strict = _is_strict(ends)

    maxima: list[Maximum] = []
    basin = np.full(len(starts), -1)
    waiting = ends.stationarity <= STATIONARITY_TOLERANCE
    while waiting.any():
        best = np.where(waiting, heights, -np.inf).argmax()
        # Equal heights are one maximum only if no valley lies between them.
        halfway = policy_values(standardised(arrays), (ends.policy + ends.policy[best]) / 2)
        lowest = np.minimum(heights, np.asarray(halfway) @ model.start)
        same = waiting & (lowest >= heights[best] - _SAME_OBJECTIVE)
        basin[same], waiting = len(maxima), waiting & ~same
        height, count = float(objectives[best]), int(same.sum())
        maxima.append(Maximum(height, paths[best, -1], end_values[best], count, bool(strict[best])))
    return Landscape(maxima, objectives, basin, paths)


@in_float64
def optimum_by_start(
    model: Tabular,
    key: PRNGKeyArray,
    first: Float[ArrayLike, " S"],
    last: Float[ArrayLike, " S"],
    *,
    grid: int = 21,
    runs: int = 20,
) -> list[Piece]:
    """The best policy found as the start distribution moves from `first` to `last`.

    Policy gradient runs `runs` times at each of `grid` starts. Every policy's objective is linear
    in the start, so the switches between them are exact crossings, not grid points. Where the
    optimum is stochastic it moves continuously, and the pieces approximate it.

    Args:
        model: A model whose tables or matrices are known.
        key: A JAX random key.
        first: A distribution over the states.
        last: Another.
        grid: How many starts to try between them.
        runs: The runs at each.

    Examples:
        >>> pieces = geometry.optimum_by_start(model, jax.random.key(0), [0, 1], [1, 0])
        >>> [round(piece.high, 3) for piece in pieces]
        [0.575, 0.74, 1.0]
    """
    arrays = tables(model)
    ends = [check_policies(x, (model.states,), f) for f, x in (("first", first), ("last", last))]
    if max(end.ndim for end in ends) > 1:
        raise InputError("first and last must each be one distribution over the states.")
    grid, runs = check_count("grid", grid, 2), check_count("runs", runs)
    _check_size(arrays, grid * runs, steps=0)
    starts = np.linspace(ends[0], ends[1], grid).repeat(runs, axis=0)
    policies = _run_all(arrays, starts, key, CLIPPED_SGD, steps=0)[0][:, -1]
    found = np.asarray(policy_values(arrays, policies))
    standard = np.asarray(policy_values(standardised(arrays), policies))
    left, right = standard @ ends[0], standard @ ends[1]
    rise, slack = right - left, STATIONARITY_TOLERANCE

    pieces, low = [], 0.0
    while low < 1:
        heights = left + low * rise
        best = np.where(heights >= heights.max() - slack, rise, -np.inf).argmax()
        overtakes = right > right[best] + slack
        crossings = (left[best] - left[overtakes]) / (rise[overtakes] - rise[best])
        high = float(crossings.min(initial=1.0))
        pieces.append(Piece(low, high, policies[best], found[best]))
        low = high
    return pieces


def _run_all(
    model: Tables,
    starts: Float[np.ndarray, "N S"],
    key: PRNGKeyArray,
    optimizer: optax.GradientTransformation,
    steps: int,
) -> tuple[Float[np.ndarray, "N steps+2 O A"], Slope]:
    """One run for each row of `starts`: its path, and its end with standardised rewards."""
    _check_size(model, len(starts), steps)
    return jax.tree.map(np.asarray, _ascend(standardised(model), starts, key, optimizer, steps))


def check_states(states: int) -> None:
    if states > MAX_STATES:
        raise InputError(
            f"Policy gradient solves a dense system at every step and is limited to {MAX_STATES} "
            f"states; this model has {states:,}, counting any memory and last action."
        )


def _check_size(model: Tables, runs: int, steps: int) -> None:
    check_states(len(model.reward))
    observations, actions = model.policy_shape
    size = 8 * runs * (3 * (steps + 2) * observations * actions + 4 * model.transition.size)
    check_fits(f"{runs:,} runs of policy gradient", size, "Use fewer runs.")


@functools.partial(jax.jit, static_argnames=("optimizer", "steps"))
def _ascend(
    model: Tables,
    starts: Float[Array, "N S"],
    key: PRNGKeyArray,
    optimizer: optax.GradientTransformation,
    steps: int,
) -> tuple[Float[Array, "N steps+2 O A"], Slope]:
    def run(start: Array, logits: Array) -> tuple[Array, Slope]:
        path = softmax_ascent(model, start, logits, optimizer, steps)
        end = polish(model, start, path[-1], STATIONARITY_TOLERANCE)
        return jnp.concatenate([path, end.policy[None]]), end

    # Normalised exponentials are uniform on the simplex.
    logits = jnp.log(jax.random.exponential(key, (len(starts), *model.policy_shape)))
    return jax.vmap(run)(starts, logits)


def _is_strict(ends: Slope) -> Bool[np.ndarray, " N"]:
    downhill = (ends.policy < 1e-6) & (ends.advantage < -10 * STATIONARITY_TOLERANCE)
    return np.asarray((downhill.sum(axis=-1) == downhill.shape[-1] - 1).all(axis=-1))

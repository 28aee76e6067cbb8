"""Named tasks whose observations are real vectors."""

import math

import numpy as np
from jaxtyping import Float

from jaxpoac.core.env import MAX_HORIZON
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.models.embedded import Embedded
from jaxpoac.models.lqg import LQG, make_lqg

_MOST_DIMENSIONS = 1000


def lqg(
    horizon: int = 8,
    states: int = 2,
    actions: int = 2,
    observations: int = 2,
    noise: float = 1.5,
    growth: float = 1.1,
    seed: int = 0,
) -> LQG:
    """Hold a turning, growing linear system at zero, from noisy readings and real actions."""
    states = check_count("states", states, maximum=_MOST_DIMENSIONS)
    actions = check_count("actions", actions, maximum=states)
    observations = check_count("observations", observations, maximum=states)
    for field, number in (("noise", noise), ("growth", growth)):
        if not 0 <= number < np.inf:
            raise InputError(f"{field} must be a number from 0 up, not {number}.")
    rng = np.random.default_rng(check_count("seed", seed, 0))
    basis, pushes = np.linalg.qr(rng.normal(size=(2, states, states)))[0]
    # Each coordinate moves to the next, so ⌈states/observations⌉ readings reveal them all.
    turn = np.roll(np.eye(states), 1, axis=0)
    turn[0] *= -1
    sensor = np.eye(states)[np.arange(observations) * states // observations]
    return make_lqg(
        A=growth * basis @ turn @ basis.T,
        B=pushes[:, :actions],
        C=sensor @ basis.T,
        Q=1.0,
        R=2.0,
        state_noise=0.25,
        observation_noise=noise**2,
        start_covariance=1.0,
        horizon=horizon,
    )


def rich_lock(
    horizon: int = 10, noise: float = 0.3, actions: int = 4, dimensions: int = 8, seed: int = 0
) -> Embedded:
    """A lock with two alive states, each with its own secret action, seen as noisy vectors."""
    rng = _checked_generator(horizon, noise, actions, 3, dimensions, seed)
    first = rng.integers(actions, size=horizon)
    second = (first + rng.integers(1, actions, horizon)) % actions
    survives = np.zeros((horizon, 3, actions))
    survives[np.arange(horizon), 1, first] = survives[np.arange(horizon), 2, second] = 1
    transition = np.stack([1 - survives, survives / 2, survives / 2], axis=-1)
    reward = np.zeros_like(survives)
    reward[-1] = survives[-1]
    means = _orthonormal(rng, 3, dimensions)
    return Embedded(transition, reward, np.array([0, 0.5, 0.5]), means, noise, horizon)


def hse(horizon: int = 6, noise: float = 0.3, dimensions: int = 8, seed: int = 0) -> Embedded:
    """Six states seen as noisy vectors; the action that pays at once is not the one that climbs."""
    # A state is a level, low or high, and one of three contexts, which names the action to climb.
    actions, states = 3, 6
    rng = _checked_generator(horizon, noise, actions, states, dimensions, seed)
    climbs = np.eye(actions)[np.concatenate([rng.permutation(actions) for _ in range(2)])]
    reward = np.concatenate([0.2 * np.roll(climbs[:actions], 1, axis=1), climbs[actions:]])
    high = 0.05 + 0.85 * climbs[..., None]
    context = rng.dirichlet(np.full(actions, 8.0), (states, actions))
    transition = np.concatenate([(1 - high) * context, high * context], axis=-1)
    return Embedded(
        np.tile(transition, (horizon, 1, 1, 1)),
        np.tile(reward, (horizon, 1, 1)),
        np.repeat([1 / actions, 0], actions),
        _orthonormal(rng, states, dimensions),
        noise,
        horizon,
    )


def _checked_generator(
    horizon: int, noise: float, actions: int, states: int, dimensions: int, seed: int
) -> np.random.Generator:
    check_count("horizon", horizon, maximum=MAX_HORIZON)
    check_count("actions", actions, 2)
    check_count("dimensions", dimensions, states)
    if not 0 <= noise < math.inf:
        raise InputError(f"noise must be a number from 0 up, not {noise}.")
    size = 32 * states * (horizon * actions * states + dimensions)
    check_fits("This task", size, "Lower its horizon, actions or dimensions.")
    return np.random.default_rng(check_count("seed", seed, 0))


def _orthonormal(rng: np.random.Generator, count: int, size: int) -> Float[np.ndarray, "S D"]:
    basis, triangle = np.linalg.qr(rng.normal(size=(size, count)))
    # The factorisation's signs differ between LAPACK builds.
    return (basis * np.sign(np.diag(triangle))).T

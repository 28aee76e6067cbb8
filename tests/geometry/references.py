"""Random models and points, and SciPy's verdict on them."""

import numpy as np
from scipy.optimize import linprog

from jaxpoac import geometry

# HiGHS's own feasibility tolerance: it cannot tell smaller residuals from zero.
HIGHS_TOLERANCE = 1e-7


def random_tables(rng: np.random.Generator, states: int, actions: int, observations: int) -> tuple:
    transition = rng.dirichlet(np.ones(states), (states, actions))
    emission = rng.dirichlet(np.ones(observations), states)
    return transition, emission, rng.uniform(-1, 1, (states, actions)), 0.9


def mixed_points(rng: np.random.Generator, tables: tuple, count: int) -> np.ndarray:
    """Values of policies on faces of every dimension, vertices included; half are then moved."""
    (states, observations), actions = tables[1].shape, tables[2].shape[1]
    policies = np.where(
        rng.random((count, observations, 1)) < rng.random((count, 1, 1)),
        np.eye(actions)[rng.integers(actions, size=(count, observations))],
        rng.dirichlet(np.ones(actions), (count, observations)),
    )
    moved = (np.arange(count) % 2)[:, None] * 10 ** rng.uniform(-2, 0, (count, 1))
    return geometry.values(*tables, policies) + moved * rng.normal(size=(count, states))


def highs_residuals(tables: tuple, points: np.ndarray) -> np.ndarray:
    """Each point's least Bellman residual, by one linear program in the policy and the residual."""
    transition, emission, reward, discount = map(np.asarray, tables)
    (states, observations), actions = emission.shape, reward.shape[1]
    cost = np.eye(observations * actions + 1)[-1]
    sums = np.c_[np.eye(observations).repeat(actions, axis=1), np.zeros(observations)]

    def solve(point: np.ndarray) -> float:
        q = reward + discount * transition @ point
        backups = (emission[:, :, None] * q[:, None]).reshape(states, -1)
        bounds = np.c_[np.r_[backups, -backups], -np.ones(2 * states)]
        limits = np.r_[point, -point]
        return linprog(cost, bounds, limits, sums, np.ones(observations), method="highs").fun

    return np.array([solve(point) for point in points])

"""`geometry.contains` against a loop over SciPy's HiGHS, on the same points in the same run.

    python benchmarks/geometry_membership.py

Exits 1 on any disagreement, or if a model of up to 4 states is less than 10 times as fast.
"""

import argparse
import time

import numpy as np
from scipy.optimize import linprog

from jaxpoac import geometry

SIZES = [(2, 2, 2), (3, 3, 2), (4, 2, 2), (4, 3, 3), (4, 4, 3), (8, 3, 2), (16, 4, 8)]
TARGET, TARGET_STATES = 10, 4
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--points", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(
        "| States, actions, observations | Members | Undecided | Disagreements | First call, s "
        f"| `contains`, ms | HiGHS, ms | Ratio |\n{'|---' * 8}|"
    )
    failed = False
    for size in SIZES:
        rng = np.random.default_rng([args.seed, *size])
        tables = random_tables(rng, *size)
        points = mixed_points(rng, tables, args.points)
        seconds = []
        for _ in range(6):
            began = time.perf_counter()
            verdict = geometry.contains(*tables, points)
            seconds.append(time.perf_counter() - began)
        began = time.perf_counter()
        member = highs_residuals(tables, points) <= HIGHS_TOLERANCE
        loop, batch = time.perf_counter() - began, np.median(seconds[1:])
        wrong = np.sum(np.where(member, ~verdict.member, ~verdict.separated))
        failed |= wrong > 0 or (size[0] <= TARGET_STATES and loop < TARGET * batch)
        print(
            f"| {', '.join(map(str, size))} | {member.sum()} | {verdict.undecided.sum()} | {wrong} "
            f"| {seconds[0]:.1f} | {1e3 * batch:.1f} | {1e3 * loop:.0f} | {loop / batch:.0f} |",
            flush=True,
        )
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())

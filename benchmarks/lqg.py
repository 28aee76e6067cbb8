"""How close the LQG learners come to the Kalman-Riccati cost.

    python -m benchmarks.lqg [--seeds N] [CASE ...]

The slowest seed is the first, which compiles.
"""

import argparse
import time

import jax
import numpy as np

from jaxpoac import provable
from jaxpoac.envs.vector_tasks import lqg
from jaxpoac.exact import lqg as exact
from jaxpoac.exact.lqg_links import classes_from_models, model_variants

CASES = {
    "linear": ({}, {"memory": 1}),
    "one-sensor": ({"observations": 1}, {"memory": 1, "future": 2}),
    "full-history": ({"horizon": 5}, {"memory": 4}),
    "grid": ({}, {"memory": 1, "steps": 5_000_000, "search": "grid"}),
}
VARIANTS = 16


def measure(case: str, seeds: int) -> str:
    options, settings = CASES[case]
    model = lqg(**options)
    if case == "grid":
        classes = classes_from_models(model_variants(model, VARIANTS), settings["memory"])
        settings = settings | classes._asdict()
    learner, values, seconds = provable(model, **settings), [], []
    for seed in range(seeds):
        began = time.perf_counter()
        values.append(exact.value(model, learner.run(jax.random.key(seed)).policy))
        seconds.append(time.perf_counter() - began)
    idle, best = exact.zero_action_value(model), exact.best_memory_policy(model, settings["memory"])
    closed = (np.array(values) - idle) / (best.value - idle)
    excess = np.array(values) / exact.optimal_value(model).value - 1
    return (
        f"{case}: {(closed >= 0.9).sum()} of {seeds} close 0.9 of the gap "
        f"(least {closed.min():.3f}); "
        f"cost over Kalman-Riccati: median {np.median(excess):.2%}, worst {excess.max():.2%}; "
        f"slowest seed {max(seconds):.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=10)
    flags = parser.parse_args()
    for case in flags.cases or CASES:
        print(measure(case, flags.seeds), flush=True)


if __name__ == "__main__":
    main()

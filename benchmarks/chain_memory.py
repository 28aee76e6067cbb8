"""The peak memory of the chain search, with 256 policies and 256 critics at each of 20 steps.

    python -m benchmarks.chain_memory [--horizon H] [--size N]

The classes hold each step's secret action and the true link, among random rivals. Exits 1 if the
process's peak resident memory passes 2 GB.
"""

import argparse
import resource
import sys
import time

import jax
import numpy as np

import jaxpoac
from jaxpoac import exact, provable

LIMIT_GB = 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizon", type=int, default=20)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--steps", type=int, default=50_000_000)
    flags = parser.parse_args()
    model = jaxpoac.load("lock:noise=0.1", horizon=flags.horizon)
    best, rng = exact.best_memory_policy(model, 0).policy, np.random.default_rng(0)
    shape = (flags.size, flags.horizon, model.observations)
    policies = rng.dirichlet(np.full(model.actions, 0.2), shape)
    critics = rng.uniform(-0.5, 1.5, shape)
    steps = np.arange(flags.horizon)
    policies[rng.integers(flags.size, size=flags.horizon), steps] = best.probs
    link = exact.link_functions(model, best).critics
    critics[rng.integers(flags.size, size=flags.horizon), steps] = link

    began = time.perf_counter()
    learner = provable(model, search="chain", policies=policies, critics=critics, steps=flags.steps)
    result = learner.run(jax.random.key(0))
    value, seconds = exact.value(model, result.policy), time.perf_counter() - began
    # macOS counts bytes, and Linux kibibytes.
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    left = np.nanmin(result.history.survivors)
    print(f"pairs searched: 10^{2 * flags.horizon * np.log10(flags.size):.0f}")
    print(f"triples left: {left:,.0f} of {flags.horizon * flags.size**3:,}")
    print(f"value: {value:.3f} of 1 ({jaxpoac.Status(int(result.status)).label})")
    print(f"rounds: {learner.rounds} in {seconds:.0f} s")
    print(f"peak memory: {peak:.2f} GB")
    return int(peak > LIMIT_GB)


if __name__ == "__main__":
    raise SystemExit(main())

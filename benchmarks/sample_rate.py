"""Error against samples on the `lqg` task, beside the 1/√m slope.

    python -m benchmarks.sample_rate [--seeds N] [--out PICTURE.png]

After each round it takes the linear search's greedy policy, and compares what the critic promises
and what the policy earns with exact values.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxpoac import provable
from jaxpoac.envs.vector_tasks import lqg
from jaxpoac.exact import lqg as exact

HORIZON = 4
"""Short enough for the regressions to see the whole history, which leaves them unbiased."""
BATCH = 1000
ROUNDS = 2 ** np.arange(2, 8)


def errors(seeds: int) -> dict[str, np.ndarray]:
    """For each count of rounds, the root mean square over seeds."""
    model = lqg(HORIZON)
    learner = provable(
        model, memory=1, batch=BATCH, rounds=ROUNDS[-1], steps=10**8, output="mixture"
    )
    optimum, rows = exact.optimal_value(model).value, []
    for seed in range(seeds):
        state = learner.init(jax.random.key(seed))
        for count in np.diff(ROUNDS, prepend=0).tolist():
            state = learner.advance(state, count)
            value = exact.value(model, state.search.greedy)
            rows.append([float(state.search.estimate) - value, optimum - value])
    promise, regret = np.sqrt(np.square(rows).reshape(seeds, -1, 2).mean(axis=0)).T
    return {"value estimate": promise, "policy's loss": regret}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("sample_rate.png"))
    flags = parser.parse_args()
    samples, curves = BATCH * ROUNDS, errors(flags.seeds)

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for label, curve in curves.items():
        slope = np.polyfit(np.log(samples), np.log(curve), 1)[0]
        print(f"{label}: slope {slope:.2f}, from {curve[0]:.3g} to {curve[-1]:.3g}")
        axes.loglog(samples, curve, "o-", label=f"{label} (slope {slope:.2f})")
    anchor = next(iter(curves.values()))[0]
    axes.loglog(samples, anchor * np.sqrt(samples[0] / samples), "k--", label="1/√m (slope -0.5)")
    axes.set(
        xlabel="m: probes of each step",
        ylabel=f"error (root mean square of {flags.seeds} seeds)",
        title=f"lqg, horizon {HORIZON}, linear search, memory 1",
    )
    axes.legend(frameon=False)
    figure.savefig(flags.out, dpi=90)


if __name__ == "__main__":
    main()

"""`linear` against a plain NumPy version: `python -m benchmarks.rivals`."""

import time

import jax
import numpy as np

import jaxpoac
from benchmarks.numpy_linear import learn_in_numpy
from benchmarks.timing import best_seconds

SEEDS = 64


def linear() -> None:
    model = jaxpoac.load("lock:horizon=12")
    learner, keys = (
        jaxpoac.provable(model, steps=150_000),
        jax.random.split(jax.random.key(0), SEEDS),
    )
    run = jax.jit(jax.vmap(learner.run))
    began = time.perf_counter()
    found = np.asarray(run(keys).policy.probs)
    first, ours = time.perf_counter() - began, best_seconds(lambda: run(keys), repeats=2)

    began = time.perf_counter()
    plain = [
        learn_in_numpy(model, learner.batch, learner.budget.learning_rounds, s)
        for s in range(SEEDS)
    ]
    theirs = time.perf_counter() - began
    solved = [int((jaxpoac.exact.value(model, np.array(p)) > 0.95).sum()) for p in (found, plain)]
    print(
        f"linear, {SEEDS} seeds: {ours:.1f} s ({first:.1f} s with compilation), {solved[0]} solved;"
        f" NumPy {theirs:.1f} s, {solved[1]} solved; {theirs / ours:.1f}x"
    )


if __name__ == "__main__":
    linear()

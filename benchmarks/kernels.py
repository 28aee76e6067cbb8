"""The kernels against plain JAX versions of the same work: `python -m benchmarks.kernels`."""

import argparse
import functools
import resource
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxpoac
from benchmarks.timing import best_seconds
from jaxpoac.core.arithmetic import matmul

WINDOWS, ACTIONS, SAMPLES = 48, 3, 4096


@jax.jit
def double_vmap(policies, critics, next_critics, batch):
    def error(policy, critic, next_critic):
        weight = ACTIONS * policy[batch.window, batch.action]
        target = batch.reward + next_critic[batch.next_window]
        return jnp.mean(weight * target - critic[batch.window])

    over_critics = jax.vmap(error, (None, 0, 0))
    return jax.vmap(over_critics, (0, None, None))(policies, critics, next_critics)


@jax.jit
def per_sample_product(policies, critics, next_critics, batch):
    weights = ACTIONS * policies[:, batch.window, batch.action]
    targets = batch.reward[:, None] + next_critics.T[batch.next_window]
    return matmul(weights, targets) / SAMPLES - critics[:, batch.window].mean(axis=1)


def bellman() -> None:
    rng = np.random.default_rng(0)
    window, next_window = rng.integers(WINDOWS, size=(2, SAMPLES))
    action, reward = rng.integers(ACTIONS, size=SAMPLES), rng.random(SAMPLES)
    batch = jaxpoac.Transitions(window, action, reward, next_window)
    for size, rival in ((512, double_vmap), (2048, per_sample_product)):
        policies = rng.dirichlet(np.ones(ACTIONS), (size, WINDOWS))
        inputs = jax.device_put((policies, *rng.normal(size=(2, size, WINDOWS)), batch))
        np.testing.assert_allclose(jaxpoac.bellman_errors(*inputs), rival(*inputs), atol=1e-4)
        ours, theirs = (
            best_seconds(functools.partial(kernel, *inputs))
            for kernel in (jaxpoac.bellman_errors, rival)
        )
        report(f"bellman_errors, P=G={size}", ours, rival.__name__.replace("_", " "), theirs)


def random_grid(size: int, horizon: int, **settings):
    """A learner over `size` random policies and critics, with W=48 and A=3."""
    model = jaxpoac.load(f"random:observations=4,actions=3,horizon={horizon}")
    rng = np.random.default_rng(0)
    return jaxpoac.provable(
        model,
        memory=1,
        policies=rng.dirichlet(np.ones(ACTIONS), (size, horizon, WINDOWS)),
        critics=rng.normal(size=(size, horizon, WINDOWS)),
        **settings,
    )


def billion_pairs() -> None:
    learner = random_grid(32_768, horizon=2, rounds=1, batch=SAMPLES)
    began = time.perf_counter()
    result = jax.block_until_ready(learner.run(jax.random.key(0)))
    seconds = time.perf_counter() - began
    on_device = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    peak = on_device or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"one round over {32_768**2:,} pairs, H=2: {seconds:.1f} s with compilation, peak "
        f"{peak / 1e9:.2f} GB, {float(result.history.survivors[0]):,.0f} pairs survive"
    )


def report(name: str, ours: float, rival: str, theirs: float) -> None:
    print(f"{name}: {ours * 1e3:.2f} ms; {rival} {theirs * 1e3:.1f} ms; {theirs / ours:.1f}x")


PARTS = {part.__name__: part for part in (bellman, billion_pairs)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS)
    if chosen := parser.parse_args().part:
        PARTS[chosen]()
    else:
        # A process each, so that one part's memory does not count towards another's peak.
        for name in PARTS:
            subprocess.run([sys.executable, "-m", "benchmarks.kernels", name], check=True)

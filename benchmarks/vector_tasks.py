"""What the defaults learn from vectors: `python -m benchmarks.vector_tasks [PART ...]`."""

import argparse
import functools
import time

import jax
import numpy as np

from jaxpoac import provable
from jaxpoac.envs.vector_tasks import hse, rich_lock
from jaxpoac.exact import embeddings
from jaxpoac.exact.simulation import simulated_value


@functools.cache
def gymnax(name: str):
    from jaxpoac.envs.gymnax import load_gymnax

    return load_gymnax(name)


# Each part's environment for a seed, its memory, its steps and its target.
PARTS = {
    "rich-lock": (lambda seed: rich_lock(seed=1000 + seed), 0, 300_000, 0.8),
    "hse": (lambda seed: hse(seed=1000 + seed), 0, 200_000, 0.9),
    "deep-sea": (lambda _: gymnax("DeepSea-bsuite:size=16"), 0, 500_000, 0.9),
    "memory-chain": (lambda _: gymnax("MemoryChain-bsuite"), 5, 100_000, 0.95),
}


def measure(part: str, seeds: int) -> None:
    build, memory, steps, target = PARTS[part]
    scores, seconds = [], []
    for seed in range(seeds):
        env, began = build(seed), time.perf_counter()
        result = provable(env, memory=memory, steps=steps).run(jax.random.key(seed))
        score = simulated_value(env, result.policy).value
        seconds.append(time.perf_counter() - began)
        if part == "hse":
            uniform = embeddings.uniform_value(env)
            score = (score - uniform) / (embeddings.decoder_value(env) - uniform)
        scores.append(score)
    print(
        f"{part}, memory {memory}, {steps:,} steps: {sum(s >= target for s in scores)} of {seeds} "
        f"reach {target}{' of the gap' * (part == 'hse')}; least {min(scores):.3f}, median "
        f"{np.median(scores):.3f}; the first run takes {seconds[0]:.0f} s with compilation",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=10)
    flags = parser.parse_args()
    if unknown := set(flags.parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)!r}")
    for name in flags.parts or PARTS:
        measure(name, flags.seeds)

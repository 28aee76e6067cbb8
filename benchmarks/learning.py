"""What the defaults learn, by exact value: `python -m benchmarks.learning [PART ...]`."""

import argparse
from pathlib import Path

import jax
import numpy as np

import jaxpoac
from jaxpoac import exact

SEEDS = range(10)
LOCKS = [
    ("lock:horizon=12,noise=0.1", 0, 150_000, 0.95),
    ("lock:horizon=20,noise=0.3", 0, 1_200_000, 0.9),
    ("lock:horizon=20,noise=0.3", 1, 10_000_000, 0.9),
    ("lock:horizon=50,noise=0.3", 0, 50_000_000, 0.9),
    ("cued-lock:horizon=10,noise=0.1", 1, 1_000_000, 0.95),
    ("cued-lock:horizon=10,noise=0.3", 1, 10_000_000, 0.9),
]
FILES = "tiger paint network 1d voicemail loadunload 4x3 4x4 tmaze5 parr95"


def locks(flags: argparse.Namespace) -> None:
    """Each seed has a secret code of its own."""
    for task, memory, steps, target in LOCKS:
        values, found_after = [], []
        for seed in SEEDS:
            model = jaxpoac.load(f"{task},seed={1000 + seed}")
            result = jaxpoac.provable(model, memory=memory, steps=steps).run(jax.random.key(seed))
            values.append(exact.value(model, result.policy))
            opened = np.asarray(result.history.measured_return) > 0.25
            found_after.append(
                result.history.env_steps[opened.argmax()] if opened.any() else np.inf
            )
        print(
            f"{task}, memory {memory}, {steps:,} steps: {sum(v >= target for v in values)} of "
            f"{len(values)} reach {target}; least {min(values):.3f}; a round first returns 0.25 "
            f"after a median of {np.median(found_after):,.0f} steps",
            flush=True,
        )


def files(flags: argparse.Namespace) -> None:
    """The share of the gap from the uniform policy to the best known with memory 1."""
    means = []
    for name in FILES.split():
        model = jaxpoac.load(flags.folder / f"{name}.POMDP", horizon=10)
        learner = jaxpoac.provable(model, memory=1, steps=2_000_000)
        values = np.array(
            [exact.value(model, learner.run(jax.random.key(s)).policy) for s in SEEDS]
        )
        uniform, best = exact.uniform_value(model), exact.best_memory_policy(model, 1).value
        gaps = (values - uniform) / (best - uniform)
        means.append(gaps.mean())
        print(
            f"{name}: best known {best:.4f}; value mean {values.mean():.4f}, least "
            f"{values.min():.4f}; gap closed mean {gaps.mean():.3f}, least {gaps.min():.3f}",
            flush=True,
        )
    print(f"median over the files of the mean gap closed: {np.median(means):.3f}")


def grid(flags: argparse.Namespace) -> None:
    """Ten locks, each with 64 candidates, and `--grid-seeds` runs among them."""
    solved = lost = 0
    for code in SEEDS:
        model = jaxpoac.load(f"lock:horizon=12,noise=0.3,seed={code}")
        classes = exact.classes_from_models(exact.model_variants(model, 64, seed=code), 0)
        policies, critics = map(np.asarray, classes)
        best = int(exact.value(model, policies).argmax())
        link = exact.link_functions(model, policies[best]).critics
        critic = int(np.abs(critics - link).max(axis=(1, 2)).argmin())
        learner = jaxpoac.provable(model, policies=policies, critics=critics, steps=1_000_000)
        for seed in range(code, flags.grid_seeds, len(SEEDS)):
            state = learner.advance(learner.init(jax.random.key(seed)), learner.rounds)
            solved += exact.value(model, learner.result(state).policy) > 0.999
            lost += not (int(state.search.mask[best // 32, critic]) >> best % 32) & 1
    print(
        f"grid, lock:horizon=12,noise=0.3, 64 candidates, 1M steps: the best policy on {solved} "
        f"of {flags.grid_seeds} seeds; the true pair lost on {lost}"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (locks, files, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--folder", type=Path, default=Path("../shared/pomdp/real"))
    parser.add_argument("--grid-seeds", type=int, default=1000)
    flags = parser.parse_args()
    for name in flags.parts or parts:
        parts[name](flags)

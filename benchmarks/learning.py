"""What the defaults learn, by exact value: `python -m benchmarks.learning [PART ...]`."""

import argparse
import dataclasses
from pathlib import Path

import jax
import numpy as np

import jaxpoac
from jaxpoac import exact

SEEDS = range(10)
LOCKS = [
    ("lock:horizon=12,noise=0.1", 0, 150_000),
    ("lock:horizon=20,noise=0.3", 0, 250_000),
    ("lock:horizon=20,noise=0.3", 0, 2_500_000),
    ("lock:horizon=20,noise=0.3", 1, 600_000),
    ("lock:horizon=50,noise=0.3", 0, 5_000_000),
    ("cued-lock:horizon=10,noise=0.1", 1, 1_000_000),
    ("cued-lock:horizon=10,noise=0.3", 1, 500_000),
]
GOOD = 0.9
FILES = "tiger paint network 1d voicemail loadunload 4x3 4x4 tmaze5 parr95"


def locks(flags: argparse.Namespace) -> None:
    """Each seed has a secret code of its own."""
    for task, memory, steps in LOCKS:
        values, good_after = [], []
        for seed in SEEDS:
            model = jaxpoac.load(f"{task},seed={1000 + seed}")
            learner = jaxpoac.provable(model, memory=memory, steps=steps)
            state, good = learner.init(jax.random.key(seed)), False
            while not good and state.round < learner.rounds:
                state = learner.advance(state, 1 + int(state.round) // 30)
                good = exact.value(model, learner.result(state).policy) >= GOOD
            good_after.append(int(state.env_steps) if good else np.inf)
            state = learner.advance(state, learner.rounds)
            values.append(exact.value(model, learner.result(state).policy))
        print(
            f"{task}, memory {memory}, {steps:,} steps: {sum(v >= GOOD for v in values)} of "
            f"{len(values)} reach {GOOD}; least {min(values):.3f}; the policy that would be "
            f"returned first does after a median of {np.median(good_after):,.0f} steps",
            flush=True,
        )


def files(flags: argparse.Namespace) -> None:
    """The share of the gap from the uniform policy to the best known with memory 1."""
    means = []
    for name, model, uniform, best in _files(flags.folder):
        learner = jaxpoac.provable(model, memory=1, steps=2_000_000)
        values = _values(model, learner, SEEDS)
        gaps = (values - uniform) / (best - uniform)
        means.append(gaps.mean())
        print(
            f"{name}: best known {best:.4f}; value mean {values.mean():.4f}, least "
            f"{values.min():.4f}; gap closed mean {gaps.mean():.3f}, least {gaps.min():.3f}",
            flush=True,
        )
    print(f"median over the files of the mean gap closed: {np.median(means):.3f}")


def annealing(flags: argparse.Namespace) -> None:
    """The mean share of that gap with and without annealing, on five seeds of 500k steps."""
    for name, model, uniform, best in _files(flags.folder):
        usual = jaxpoac.provable(model, memory=1, steps=500_000)
        never = dataclasses.replace(usual.search, before_annealing=1.0)
        on, off = (
            ((_values(model, learner, SEEDS[:5]) - uniform) / (best - uniform)).round(3)
            for learner in (usual, dataclasses.replace(usual, search=never))
        )
        print(f"{name}: {on.mean():.3f} {on} with it; {off.mean():.3f} {off} without", flush=True)


def penalties(flags: argparse.Namespace) -> None:
    """A Tiger with one more action, which is barred by a penalty and never worth taking."""
    model = jaxpoac.load(flags.folder.parents[1] / "faults" / "barred_action.POMDP", horizon=6)
    for method in (jaxpoac.provable, jaxpoac.ucbvi):
        for penalty in -(10.0 ** np.array([2, 3, 4, 6, 9])):
            barred = dataclasses.replace(model, reward=model.reward.copy())
            barred.reward[:, 3] = penalty
            values = _values(barred, method(barred, memory=1), range(5))
            print(f"{method.__name__}, penalty {penalty:g}: {values.round(3)}", flush=True)


def coverage(flags: argparse.Namespace) -> None:
    """Each step pays -3000 with chance 0.0001, and otherwise 0 or 1."""
    chances = np.array([0.5, 0.4999, 0.0001])
    model = jaxpoac.make_tabular(
        np.broadcast_to(chances, (3, 2, 3)),
        np.ones((3, 1)),
        [[1, 0], [1, 0], [-3000] * 2],
        chances,
        horizon=4,
    )
    for steps in (2_000, 20_000):
        for name, env in (("bounds", model), ("no bounds", model.simulator())):
            keys = jax.random.split(jax.random.key(0), 400)
            results = jax.lax.map(jaxpoac.provable(env, steps=steps).run, keys)
            values, (low, high) = exact.value(model, results.policy), np.asarray(results.interval).T
            share, width = np.mean((low <= values) & (values <= high)), np.median(high - low)
            print(f"{steps:,} steps, {name}: {share:.1%} covered, at a median width of {width:.3g}")


def _files(folder: Path):
    """Each file's name and model, with the uniform value and the best known with memory 1."""
    for name in FILES.split():
        model = jaxpoac.load(folder / f"{name}.POMDP", horizon=10)
        yield name, model, exact.uniform_value(model), exact.best_memory_policy(model, 1).value


def _values(model, learner, seeds) -> np.ndarray:
    return np.array([exact.value(model, learner.run(jax.random.key(s)).policy) for s in seeds])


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
    parts = {part.__name__: part for part in (locks, files, annealing, penalties, coverage, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--folder", type=Path, default=Path("../shared/pomdp/real"))
    parser.add_argument("--grid-seeds", type=int, default=1000)
    flags = parser.parse_args()
    for name in flags.parts or parts:
        parts[name](flags)

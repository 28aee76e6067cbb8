"""Whether PROVABLE keeps its promises: `python -m benchmarks.learning [PART ...]`."""

import argparse

import jax
import numpy as np

import jaxpoac
from jaxpoac import exact

_LOCKS = 10


def penalties(flags: argparse.Namespace) -> None:
    """A Tiger with one more action, which is barred by a penalty and never worth taking."""
    stay, shuffle = np.eye(2), np.full((2, 2), 0.5)
    transition = np.stack([stay, shuffle, shuffle, stay], axis=1)
    heard = np.stack([[[0.8, 0.2], [0.2, 0.8]], shuffle, shuffle, shuffle])
    for method in (jaxpoac.provable, jaxpoac.ucbvi):
        for penalty in -(10.0 ** np.array([2, 3, 4, 6, 9])):
            reward = [[-1, 10, -20, penalty], [-1, -20, 10, penalty]]
            model = jaxpoac.make_tabular(
                transition, heard, reward, [0.5, 0.5], discount=0.95, horizon=6
            )
            learner = method(model, memory=1)
            values = [exact.value(model, learner.run(jax.random.key(s)).policy) for s in range(5)]
            print(f"{method.__name__}, penalty {penalty:g}: {np.round(values, 3)}", flush=True)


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


def grid(flags: argparse.Namespace) -> None:
    """Ten locks, each with 64 candidates, and `--grid-seeds` runs among them."""
    solved = lost = 0
    for code in range(_LOCKS):
        model = jaxpoac.load(f"lock:horizon=12,noise=0.3,seed={code}")
        classes = exact.classes_from_models(exact.model_variants(model, 64, seed=code), 0)
        policies, critics = map(np.asarray, classes)
        best = int(exact.value(model, policies).argmax())
        link = exact.link_functions(model, policies[best]).critics
        critic = int(np.abs(critics - link).max(axis=(1, 2)).argmin())
        learner = jaxpoac.provable(model, policies=policies, critics=critics, steps=1_000_000)
        for seed in range(code, flags.grid_seeds, _LOCKS):
            state = learner.advance(learner.init(jax.random.key(seed)), learner.rounds)
            solved += exact.value(model, learner.result(state).policy) > 0.999
            lost += not (int(state.search.mask[best // 32, critic]) >> best % 32) & 1
    print(
        f"grid, lock:horizon=12,noise=0.3, 64 candidates, 1M steps: the best policy on {solved} "
        f"of {flags.grid_seeds} seeds; the true pair lost on {lost}"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (penalties, coverage, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--grid-seeds", type=int, default=1000)
    flags = parser.parse_args()
    for name in flags.parts or parts:
        parts[name](flags)

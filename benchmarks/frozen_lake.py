"""Gymnasium's FrozenLake-v1 through ask and tell, against its exact optimum.

Run as `python -m benchmarks.frozen_lake`. Only the scoring reads the lake's tables.
"""

import argparse
import time

import gymnasium
import jax
import numpy as np

import jaxpoac
from jaxpoac.envs.gymnasium import from_gymnasium
from jaxpoac.runs.gymnasium import run_gymnasium


def lake_value(name: str, horizon: int, probs: np.ndarray | None = None) -> float:
    """The value of `probs[H,S,A]` by backward induction or, without it, the optimum."""
    lake = gymnasium.make(name).unwrapped
    states, actions = lake.observation_space.n, lake.action_space.n
    transition, reward = np.zeros((states, actions, states)), np.zeros((states, actions))
    for state, action in np.ndindex(states, actions):
        for chance, following, paid, _ in lake.P[state][action]:
            transition[state, action, following] += chance
            reward[state, action] += chance * paid
    value = np.zeros(states)
    for step in reversed(range(horizon)):
        worth = reward + transition @ value
        value = worth.max(axis=1) if probs is None else (probs[step] * worth).sum(axis=1)
    return float(lake.initial_state_distrib @ value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lake", default="FrozenLake-v1")
    parser.add_argument("--horizon", type=int, default=30)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=10)
    flags = parser.parse_args()

    learner = jaxpoac.provable(from_gymnasium(flags.lake, horizon=flags.horizon), steps=flags.steps)
    optimum = lake_value(flags.lake, flags.horizon)
    print(f"{flags.lake}, horizon {flags.horizon}, steps={flags.steps:,}: optimum {optimum:.4f}")
    shares = []
    for seed in range(flags.seeds):
        start = time.perf_counter()
        result = run_gymnasium(learner, jax.random.key(seed))
        shares.append(
            lake_value(flags.lake, flags.horizon, np.asarray(result.policy.probs)) / optimum
        )
        print(
            f"seed {seed}: {shares[-1]:.3f} of the optimum, {int(result.env_steps):,} simulator "
            f"steps, {time.perf_counter() - start:.1f} s",
            flush=True,
        )
    reached = sum(share >= 0.9 for share in shares)
    print(f"mean {np.mean(shares):.3f}; 0.9 reached on {reached} of {flags.seeds} seeds")


if __name__ == "__main__":
    main()

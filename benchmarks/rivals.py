"""Against gymnax's rollouts and a NumPy linear search: `python -m benchmarks.rivals`."""

import argparse
import functools
import time

import jax
import numpy as np

import jaxpoac
from benchmarks.kernels import our_rollouts
from benchmarks.numpy_linear import learn_in_numpy
from benchmarks.timing import best_seconds
from jaxpoac.core.extras import require
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import uniform_policy

STEPS, EPISODES, SEEDS = 16, 4096, 64


@functools.partial(jax.jit, static_argnums=0)
def gymnax_rollouts(env, params, key):
    """Uniform actions, keeping what ours keep: observations, actions and rewards."""

    def step(states, key):
        action_key, env_key = jax.random.split(key)
        actions = jax.random.randint(action_key, (EPISODES,), 0, env.num_actions)
        observations, states, rewards, *_ = jax.vmap(env.step, (0, 0, 0, None))(
            jax.random.split(env_key, EPISODES), states, actions, params
        )
        return states, (observations, actions, rewards)

    reset_key, key = jax.random.split(key)
    _, states = jax.vmap(env.reset, (0, None))(jax.random.split(reset_key, EPISODES), params)
    return jax.lax.scan(step, states, jax.random.split(key, STEPS))[1]


def rollouts() -> None:
    gymnax, key = require("gymnax", "gymnax"), jax.random.key(0)
    lock, policy = jaxpoac.load("lock", horizon=STEPS), uniform_policy(Windows(2, 4, 0), STEPS)
    ours = best_seconds(functools.partial(our_rollouts, lock.simulator(), policy, EPISODES, key))
    print(f"lock: {STEPS * EPISODES / ours / 1e6:.1f}M steps/s")
    for name, options in (("DeepSea-bsuite", {"size": STEPS}), ("MemoryChain-bsuite", {})):
        theirs = best_seconds(
            functools.partial(gymnax_rollouts, *gymnax.make(name, **options), key)
        )
        print(f"{name}: {STEPS * EPISODES / theirs / 1e6:.1f}M steps/s; ours {theirs / ours:.1f}x")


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
    parts = {part.__name__: part for part in (rollouts, linear)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    for name in [chosen] if chosen else parts:
        parts[name]()

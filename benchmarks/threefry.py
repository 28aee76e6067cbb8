"""The written-out Threefry of `core/sampling.py` against JAX's: `python -m benchmarks.threefry`.

Times are CPU seconds, which other work on the machine disturbs less than it does the clock.
"""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp

import jaxpoac
from jaxpoac.core import sampling
from jaxpoac.learn.episodes import RoundPlan, play
from jaxpoac.learn.probes.base import NoProbe
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import uniform_policy

USERS = ("jaxpoac.models.tabular", "jaxpoac.policies.tables")
TASK, TURNS, SECONDS = "lock:horizon=20,noise=0.3", 5, 0.2


def from_split(key, shape):
    """The same numbers as `sampling.uniforms`: both words of each hash."""
    count = math.prod(shape)
    words = jax.random.key_data(jax.random.split(key, (count + 1) // 2)).reshape(-1)[:count]
    return ((words >> 8).astype(jnp.float32) * 2.0**-24).reshape(shape)


SOURCES = {"ours": sampling.uniforms, "uniform": jax.random.uniform, "split": from_split}


def alone(count: int, uniforms: Callable) -> Callable:
    return jax.jit(lambda key: uniforms(key, (count,))).lower(jax.random.key(0)).compile()


def rollout(episodes: int, uniforms: Callable) -> Callable:
    env = jaxpoac.load(TASK).simulator()
    policy = uniform_policy(Windows(env.observations, env.actions, 1), env.horizon)
    whole = jnp.full(episodes, env.horizon)

    def played(env, policy, key):
        return play(env, NoProbe(), RoundPlan(key, policy, whole, whole), env.horizon)

    # A cached trace would hold the previous source.
    jax.clear_caches()
    with ExitStack() as patches:
        for module in USERS:
            patches.enter_context(mock.patch(f"{module}.uniforms", uniforms))
        return partial(jax.jit(played).lower(env, policy, jax.random.key(0)).compile(), env, policy)


def cpu_seconds(program: Callable) -> float:
    key, calls, start = jax.random.key(0), 0, time.process_time()
    while (spent := time.process_time() - start) < SECONDS:
        jax.block_until_ready(program(key))
        calls += 1
    return spent / calls


if __name__ == "__main__":
    print("| Program | Ours | `jax.random.uniform` | `jax.random.split` |\n|---|---|---|---|")
    cases = {f"{count:,} numbers": partial(alone, count) for count in (2**12, 2**18)}
    cases |= {f"Rollout of {count:,} episodes": partial(rollout, count) for count in (128, 4096)}
    for name, build in cases.items():
        programs = [build(source) for source in SOURCES.values()]
        turns = [[cpu_seconds(program) for program in programs] for _ in range(TURNS)]
        ours, *others = map(min, zip(*turns, strict=True))
        ratios = " | ".join(f"{seconds / ours:.2f}×" for seconds in others)
        print(f"| {name} | {1e6 * ours:,.0f} µs | {ratios} |", flush=True)

"""One run on two devices against the same on one: `python -m benchmarks.shared_run`.

It compares three updates on fixed batches, and then learns T-maze. On a CPU, set
JAX_NUM_CPU_DEVICES=2, or start it twice, with `--process-id 0` and `1`, to join on loopback.
"""

import argparse
import json

import jax
import numpy as np

import jaxpoac
from jaxpoac.sweep import join_processes

TASK, ROUNDS = "ending-t-maze", 3


def update_gap(method: str, **settings) -> float:
    """The distance between the two sets of parameters, as a share of how far they moved."""

    def trained(devices: int) -> tuple[np.ndarray, np.ndarray]:
        learner = getattr(jaxpoac, method)(jaxpoac.load(TASK), **settings, devices=devices)
        first = state = learner.init(jax.random.key(0))
        rng, shape = np.random.RandomState(0), (learner.collection.length, learner.batch)
        # The actions are fixed too, which `tell` would refuse.
        for _ in range(ROUNDS):
            seen = rng.randint(learner.env.observation_space.count, size=(shape[0] + 1, shape[1]))
            taken = rng.randint(learner.env.action_space.count, size=shape)
            ends = rng.random_sample(shape) < 0.1
            state, _ = learner._tell_unaudited(
                state, seen, taken, rng.normal(size=shape), terminated=ends
            )
        return _parameters(first), _parameters(state)

    (start, alone), (_, shared) = trained(1), trained(2)
    return float(np.linalg.norm(shared - alone) / np.linalg.norm(alone - start))


def _parameters(state) -> np.ndarray:
    return np.concatenate(
        [np.ravel(np.asarray(x)) for x in jax.tree.leaves(state.search.variables)]
    )


def learned(method: str, steps: int, seed: int) -> dict:
    env = jaxpoac.load(TASK)
    result = getattr(jaxpoac, method)(env, steps=steps, devices=2).run(jax.random.key(seed))
    return {"estimate": float(result.estimate), "optimum": jaxpoac.exact.optimal_value(env).value}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=("actor_critic", "ppo"), default="actor_critic")
    parser.add_argument("--steps", type=int, default=300_000, help="to learn in; 0 to skip that")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--process-id", type=int, choices=(0, 1))
    parser.add_argument("--port", type=int, default=29500)
    flags = parser.parse_args()
    if flags.process_id is not None:
        join_processes(f"127.0.0.1:{flags.port}", 2, flags.process_id)
    found = {"processes": jax.process_count(), "update_gap": update_gap(flags.method, batch=64)}
    print(
        json.dumps(found | (learned(flags.method, flags.steps, flags.seed) if flags.steps else {}))
    )

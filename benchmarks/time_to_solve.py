"""Whether a larger budget delays the first good policy: `python -m benchmarks.time_to_solve`.

It gives the steps until the greedy head's likeliest actions earn 0.9 on `hadamard-lock`.
"""

import argparse

import jax

import jaxpoac
from jaxpoac.learn.actor_critic.heads import GREEDY

_ROUNDS = 10


def steps_to_solve(steps: int, seed: int) -> int | None:
    env = jaxpoac.load(f"hadamard-lock:seed={1000 + seed}")
    learner = jaxpoac.actor_critic(env, steps=steps)
    state = learner.init(jax.random.key(seed))
    while state.round < learner.budget.learning_rounds:
        state = learner.advance(state, _ROUNDS)
        policy = learner.search.policy(state.search, GREEDY, likeliest=True)
        if jaxpoac.exact.simulated_value(env, policy, episodes=256).value >= 0.9:
            return int(state.env_steps)
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    for budget in (1_200_000, 12_000_000):
        print(f"Of {budget:,} steps:", [steps_to_solve(budget, seed) for seed in seeds], flush=True)

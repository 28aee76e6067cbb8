"""`ppo` without memory against rejax's PPO on CartPole: `python -m benchmarks.rejax_learning`.

It needs the packages of `benchmarks/comparison/requirements.txt`. Both sides get the same budget,
sizes and settings. A score is the mean return of the final policy's drawn actions.
"""

import gymnax
import jax
import numpy as np
import optax
from rejax import PPO

import jaxpoac

STEPS, SEEDS = 200_000, 8
STREAMS, LENGTH, EPOCHS, MINIBATCHES, WIDTH, RATE = 16, 128, 4, 4, 64, 1e-3


def ours(env, params) -> list[float]:
    task = jaxpoac.from_gymnax(env, params, horizon=params.max_steps_in_episode)
    learner = jaxpoac.ppo(task, memory=0, steps=STEPS, width=WIDTH, learning_rate=RATE)
    # Before the heat, a result holds the policy that draws its actions.
    states = (learner.init(jax.random.key(seed)) for seed in range(SEEDS))
    results = (learner.result(learner.advance(s, learner.budget.learning_rounds)) for s in states)
    return [jaxpoac.exact.simulated_value(task, r.policy, episodes=128).value for r in results]


def theirs(env, params) -> list[float]:
    updates = STEPS // (STREAMS * LENGTH) * EPOCHS * MINIBATCHES
    algorithm = PPO.create(
        env=env,
        env_params=params,
        agent_kwargs={"hidden_layer_sizes": (WIDTH, WIDTH), "activation": "relu"},
        total_timesteps=STEPS,
        eval_freq=STEPS,
        skip_initial_evaluation=True,
        num_envs=STREAMS,
        num_steps=LENGTH,
        num_epochs=EPOCHS,
        num_minibatches=MINIBATCHES,
        gamma=0.99,
        gae_lambda=0.95,
        ent_coef=0.01,
        max_grad_norm=0.5,
        normalize_observations=True,
        normalize_rewards=True,
    ).replace(learning_rate=optax.linear_schedule(RATE, RATE / 20, updates))
    train = jax.jit(lambda key: algorithm.train(key)[1][1][-1].mean())
    return [float(train(jax.random.key(seed))) for seed in range(SEEDS)]


if __name__ == "__main__":
    for name, side in (("jaxpoac.ppo", ours), ("rejax", theirs)):
        scores = np.array(side(*gymnax.make("CartPole-v1")))
        error = scores.std(ddof=1) / SEEDS**0.5
        print(
            f"{name}: {scores.mean():.1f} ± {error:.1f}, from {scores.round().tolist()}", flush=True
        )

"""One run of either learner, as a record. A `curve` lists steps and the mean return."""

import resource
import time

import jax
import numpy as np

import jaxpoac

_PLAIN = {"attention": False, "records": False, "counts": False}
VARIANTS = {
    "defaults": {},
    "traces-alone": _PLAIN,
    "no-memory": {"memory": 0},
    "no-optimism": {"optimism": 0},
}
_POBAX = {"learning_rate": 2.5e-3, "gae_lambda": 0.7, "rollout_length": 128, "epochs": 4}
PPO = {
    "t-maze": _POBAX | {"steps": 1_000_000, "width": 32, "batch": 4, "entropy_coef": 0.01},
    "rocksample": _POBAX | {"width": 256, "batch": 8, "entropy_coef": 0.2},
    "battleship": _POBAX | {"width": 512, "batch": 32, "entropy_coef": 0.05, "gamma": 1.0},
}
"""The settings that pobax 0.0.1 ships for its recurrent PPO."""
_POINTS = 40


def measure(env, task: str, steps: int, seed: int, variant: str) -> dict:
    """Seconds are of the CPU, and include compilation unless an earlier run has done it."""
    began, key = time.process_time(), jax.random.key(seed)
    if variant == "ppo":
        learner = jaxpoac.ppo(env, **{"steps": steps} | PPO.get(task, {}))
    else:
        learner = jaxpoac.actor_critic(env, steps=steps, **VARIANTS[variant])
    run = learner.run if env.runs_in_jax else lambda key: jaxpoac.run_gymnasium(learner, key)
    result = jax.block_until_ready(run(key))
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    history, curve = jax.device_get(result.history), []
    for part in np.array_split(np.arange(learner.budget.learning_rounds), _POINTS):
        if (returns := np.ma.masked_invalid(history.measured_return[part])).count():
            curve.append([int(history.env_steps[part[-1]]), round(float(returns.mean()), 3)])
    episodes = 128 if not env.runs_in_jax else 1024 if env.horizon >= 100 else 8192
    value, error = jaxpoac.exact.simulated_value(env, result.policy, episodes=episodes, seed=seed)
    return {
        "value": round(value, 4),
        "standard_error": round(error, 4),
        "finalist": result.finalist,
        "status": jaxpoac.Status(int(result.status)).label,
        "seconds": round(seconds, 1),
        "peak_gb": round(peak, 2),
        "curve": curve,
    }

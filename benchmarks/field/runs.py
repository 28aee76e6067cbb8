"""One run of either learner, as a record. A `curve` lists steps and the mean return."""

import resource
import time

import jax
import numpy as np

import jaxpoac
from benchmarks.field.variants import VARIANTS

_POINTS = 40


def measure(env, task: str, steps: int, seed: int, variant: str) -> dict:
    """Seconds are of the CPU, and include compilation unless an earlier run has done it."""
    began, key = time.process_time(), jax.random.key(seed)
    learner = VARIANTS[variant](env, task, steps)
    run = learner.run if env.runs_in_jax else lambda key: jaxpoac.run_gymnasium(learner, key)
    with jax.default_matmul_precision("BF16_BF16_F32" if variant == "bfloat16" else None):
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

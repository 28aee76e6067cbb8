"""One run of either learner, as a record. A `curve` lists steps, seconds and the mean return."""

import resource
import time

import jax
import numpy as np

import jaxpoac
from benchmarks.field.ppo import ROLLOUT, RecurrentPPO, Setting

VARIANTS = {"defaults": {}, "no-traces": {"memory": 0}, "no-optimism": {"optimism": 0}}
_POINTS = 50


def actor_critic(env, steps: int, seed: int, variant: str) -> dict:
    began, key = time.perf_counter(), jax.random.key(seed)
    learner = jaxpoac.actor_critic(env, steps=steps, **VARIANTS[variant])
    if env.runs_in_jax:
        program = jax.jit(type(learner).run).lower(learner, key).compile()
        compiled = time.perf_counter()
        result = jax.block_until_ready(program(learner, key))
    else:
        compiled, result = began, jaxpoac.run_gymnasium(learner, key)
    ended = time.perf_counter()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    # Learning rounds all take the same time, and the race is charged to them.
    rounds, history = learner.budget.learning_rounds, jax.device_get(result.history)
    curve = []
    for part in np.array_split(np.arange(rounds), _POINTS):
        seconds = compiled - began + (ended - compiled) * (part[-1] + 1) / rounds
        returns = np.ma.masked_invalid(history.measured_return[part])
        if returns.count():
            curve.append([int(history.env_steps[part[-1]]), seconds, returns.mean()])
    episodes = 128 if not env.runs_in_jax else 2048 if env.horizon >= 200 or env.can_end else 16384
    value, error = jaxpoac.exact.simulated_value(env, result.policy, episodes=episodes, seed=seed)
    facts = {"finalist": result.finalist, "status": jaxpoac.Status(int(result.status)).label}
    facts |= {"finished": True, "peak_gb": round(peak, 2)}
    return _record(value, error, compiled - began, ended - began, curve) | facts


def recurrent_ppo(env, setting: Setting, seed: int, most_seconds: float) -> dict:
    """Its value is the better of the sampled policy's and the likeliest action's."""
    began, ppo = time.perf_counter(), RecurrentPPO(env.simulator(), setting)
    keys, rounds = jax.random.split(jax.random.key(seed), 4 * _POINTS + 2), ppo.rounds
    rounds = -(-rounds // (4 * _POINTS))
    state = jax.block_until_ready(ppo.init(keys[-1]))
    program = RecurrentPPO.train.lower(ppo, state, keys[0], rounds).compile()
    compiled, curve = time.perf_counter(), []
    for chunk in range(1, ppo.rounds // rounds + 1):
        state, mean = program(ppo, state, keys[chunk])
        mean, seconds = float(mean), time.perf_counter() - began
        curve += [[chunk * rounds * ROLLOUT * setting.streams, seconds, mean]] * (mean == mean)
        if seconds > most_seconds:
            break
    returns = max(
        (ppo.returns(state[0], keys[-2], 512, noise) for noise in (0.0, 1.0)), key=np.mean
    )
    error = returns.std() / len(returns) ** 0.5
    facts = {"finished": chunk == ppo.rounds // rounds}
    return _record(returns.mean(), error, compiled - began, seconds, curve) | facts


def _record(value: float, error: float, compiling: float, seconds: float, curve: list) -> dict:
    return {
        "value": round(float(value), 4),
        "standard_error": round(float(error), 4),
        "compile_seconds": round(compiling, 1),
        "seconds": round(seconds, 1),
        "curve": [[steps, round(float(at), 1), round(float(mean), 3)] for steps, at, mean in curve],
    }

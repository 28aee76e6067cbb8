"""The learners: the defaults, those with one part off, `ppo` and `provable`."""

import dataclasses

import jaxpoac

_POBAX = {"learning_rate": 2.5e-3, "gae_lambda": 0.7, "rollout_length": 128, "epochs": 4}
_PPO = {
    "t-maze": _POBAX | {"steps": 1_000_000, "width": 32, "batch": 4, "entropy_coef": 0.01},
    "rocksample": _POBAX | {"width": 256, "batch": 8, "entropy_coef": 0.2},
    "battleship": _POBAX | {"width": 512, "batch": 32, "entropy_coef": 0.05, "gamma": 1.0},
}
"""The settings that pobax 0.0.1 ships for its recurrent PPO. Other tasks get `ppo`'s own."""


def _with(times: int = 1, **settings):
    return lambda env, task, steps: jaxpoac.actor_critic(env, steps=times * steps, **settings)


def _heads(field: str, change):
    def build(env, task: str, steps: int):
        learner = jaxpoac.actor_critic(env, steps=steps)
        heads = learner.search.heads
        heads = heads._replace(**{field: change(getattr(heads, field))})
        return dataclasses.replace(learner, search=dataclasses.replace(learner.search, heads=heads))

    return build


VARIANTS = {
    "defaults": _with(),
    "ppo": lambda env, task, steps: jaxpoac.ppo(env, **{"steps": steps} | _PPO.get(task, {})),
    "provable": lambda env, task, steps: jaxpoac.provable(env, memory=0, steps=steps),
    "no-attention": _with(attention=False),
    "no-records": _with(records=False),
    "no-counts": _with(counts=False),
    "no-step-embedding": _with(step_embedding=False),
    "no-memory": _with(memory=0),
    "no-optimism": _with(optimism=0),
    "no-imitation": _with(imitation_coef=0),
    "no-step-bonus": _heads("novelty_weight", lambda weights: 0 * weights),
    "no-memory-bonus": _heads("bonus_weight", lambda weights: 0 * weights),
    "fixed-shares": _heads("boost", lambda boosts: 0 * boosts),
    "one-lambda": _heads("gae_lambda", lambda lambdas: 0 * lambdas + lambdas[0]),
    "batch-1024": _with(times=3, batch=1024),
    "bfloat16": _with(),
}

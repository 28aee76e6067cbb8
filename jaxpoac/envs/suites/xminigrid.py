"""XLand-MiniGrid. With `benchmark=NAME`, each episode draws one of that benchmark's rulesets."""

import math
from typing import Any

import jax
import numpy as np

from jaxpoac.core.env import Outcome
from jaxpoac.core.extras import require
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Discrete
from jaxpoac.envs.suites.base import Game, Suite, named


def _make(name: str, benchmark: str | None = None, **options: Any) -> Game:
    xminigrid = require("xminigrid", "xminigrid")
    env, params = xminigrid.make(name, **options)
    rulesets = None
    if benchmark is not None:
        if not hasattr(params, "ruleset"):
            raise TypeError("only the XLand environments take a benchmark.")
        known = xminigrid.registered_benchmarks()
        rulesets = xminigrid.load_benchmark(named("benchmark", benchmark, known))

    def reset(key: Any) -> tuple[Any, Any]:
        drawn = params
        if rulesets is not None:
            key, rules_key = jax.random.split(key)
            # The state keeps the rules and the goal.
            drawn = params.replace(ruleset=rulesets.sample_ruleset(rules_key))
        now = env.reset(drawn, key)
        return now, now.observation

    def step(key: Any, now: Any, action: Any) -> tuple[Any, Outcome, Any]:
        now = env.step(params, now, action)
        over = now.discount == 0
        return now, Outcome(now.observation, now.reward, over, now.last() & ~over), {}

    codes, shape = require("xminigrid.core.constants", "xminigrid"), env.observation_shape(params)
    counts = np.resize([codes.NUM_TILES, codes.NUM_COLORS], math.prod(shape)).tolist()
    cells = MultiDiscrete(tuple(counts), (0,) * len(counts), tuple(shape))
    return Game(reset, step, Discrete(env.num_actions(params)), cells, params.max_steps)


SUITE = Suite(
    lambda: require("xminigrid", "xminigrid").registered_environments(), _make, "max_steps"
)

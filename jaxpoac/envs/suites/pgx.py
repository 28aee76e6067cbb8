"""pgx's games for one player. An option goes to the game's constructor."""

from typing import Any

import jax

from jaxpoac.core.env import Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.core.masks import OBSERVATION_FIELD
from jaxpoac.core.products import MASK_FIELD
from jaxpoac.core.spaces import Discrete
from jaxpoac.envs.suites.base import Game, Suite


def _make(name: str, **options: Any) -> Game:
    env = require("pgx", "pgx").make(name)
    if env.num_players != 1:
        raise InputError(f"{name} is for {env.num_players} players, and a learner plays alone.")
    env = type(env)(**options) if options else env

    def reset(key: Any) -> tuple[Any, Any]:
        state = env.init(key)
        return state, _shown(state)

    def step(key: Any, state: Any, action: Any) -> tuple[Any, Outcome, Any]:
        state = env.step(state, action, key)
        flags = state.terminated, state.truncated
        return state, Outcome(_shown(state), state.rewards[0], *flags), {}

    mask = jax.eval_shape(env.init, jax.random.PRNGKey(0)).legal_action_mask
    return Game(reset, step, Discrete(mask.shape[0]))


def _shown(state: Any) -> dict[str, Any]:
    return {MASK_FIELD: state.legal_action_mask, OBSERVATION_FIELD: state.observation}


SUITE = Suite(lambda: require("pgx", "pgx").available_envs(), _make)

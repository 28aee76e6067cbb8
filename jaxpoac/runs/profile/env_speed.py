"""How fast an environment steps with no learner."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxpoac.core.arithmetic import exactly
from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.pytrees import select_rows
from jaxpoac.policies.uniform import UniformPolicy
from jaxpoac.runs.profile.phases import REPEATS, best_seconds

_STEPS = 256


def steps_per_second(env: Env, copies: int) -> list[float]:
    """For each repeat, with `copies` side by side on one device, and actions drawn at random.

    As in a network's round, an episode that ends goes on from a start that was drawn beforehand.
    """
    play = env, copies, jax.random.key(0)
    return [copies * _STEPS / best_seconds(_played, *play) for _ in range(REPEATS)]


@jax.jit(static_argnums=1)
def _played(env: Env, copies: int, key: PRNGKeyArray) -> Any:
    policy, keys = UniformPolicy(env.action_space, env.observation_space), jax.random.split(key, 3)
    states, observation = exactly(env.reset_batch)(keys[0], copies)

    def step(index: Array, states: Any, observation: Any) -> tuple:
        carry = jax.vmap(policy.first)(observation)
        action = policy.act(jax.random.fold_in(keys[1], index), index, carry)
        return exactly(env.play_batch)(jax.random.fold_in(keys[2], index), states, action)

    # Python numbers in a first state lack the dtypes that a step leaves.
    like = jax.eval_shape(step, jnp.int32(0), states, observation)[0]
    start = jax.tree.map(lambda own, leaf: leaf.astype(own.dtype), like, states), observation

    def advance(now: Any, index: Array) -> tuple[Any, Any]:
        states, outcome = step(index, *now)
        over = outcome.terminated | outcome.truncated | ((index + 1) % horizon_of(env) == 0)
        return select_rows(over, start, (states, outcome.observation)), outcome.reward

    return jax.lax.scan(advance, start, jnp.arange(_STEPS, dtype=jnp.int32))

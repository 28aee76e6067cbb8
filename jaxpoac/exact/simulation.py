"""A seeded Monte Carlo value, for environments and policies that have no exact one."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.classes.policies import Mixture, Policy
from jaxpoac.envs.base import Env, horizon_of
from jaxpoac.errors import InputError, check_count

# Episodes are stepped this many at a time, so that memory does not grow with their number.
_CHUNK = 2048


class Estimate(NamedTuple):
    value: float
    standard_error: float


def simulated_value(
    env: Env, policy: Policy | Mixture | None, *, episodes: int = 2**15, seed: int = 0
) -> Estimate:
    """The mean return over at least `episodes` episodes. None stands for uniform actions."""
    episodes = check_count("episodes", episodes, 2, 10**8)
    key = jax.random.key(check_count("seed", seed, 0))
    if policy is None and not isinstance(env.actions, int):
        raise InputError("Continuous actions have no uniform policy.")
    if isinstance(policy, Mixture):
        components = policy.components
        count = len(jax.tree.leaves(components)[0])
    else:
        components, count = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], policy), 1
    # Every component of a mixture plays the same number of episodes.
    each = max(-(-episodes // count), 2)
    keys = jax.random.split(key, (-(-each // _CHUNK), count))
    found = _returns(env.simulator(), components, keys, min(each, _CHUNK), horizon_of(env))
    returns = np.asarray(found, np.float64)
    if not np.isfinite(returns).all():
        raise InputError("The environment gave a NaN or infinite reward.")
    variance = returns.var(axis=(0, 2), ddof=1).mean()
    return Estimate(float(returns.mean()), float(np.sqrt(variance / returns.size)))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _returns(
    env: Env, components: Any, keys: PRNGKeyArray, episodes: int, horizon: int
) -> Float[Array, "chunks components episodes"]:
    def play(inputs: tuple[Any, PRNGKeyArray]) -> Float[Array, " episodes"]:
        policy, key = inputs
        reset_key, key = jax.random.split(key)
        states, observation = env.reset_batch(reset_key, episodes)

        def advance(carry: tuple, step: Array) -> tuple[tuple, None]:
            states, window, total = carry
            policy_key, env_key = jax.random.split(jax.random.fold_in(key, step))
            if policy is None:
                action = jax.random.randint(policy_key, (episodes,), 0, env.actions, jnp.int32)  # type: ignore[arg-type]
            else:
                action = policy.act(policy_key, step, window)
            states, observation, reward = env.step_batch(env_key, states, action)
            if policy is not None:
                window = policy.windows.advance(window, action, observation)
            weight = jnp.asarray(env.discount, jnp.float32) ** step.astype(jnp.float32)
            return (states, window, total + weight * reward), None

        window = None if policy is None else policy.windows.first(observation)
        first = (states, window, jnp.zeros(episodes, jnp.float32))
        return jax.lax.scan(advance, first, jnp.arange(horizon, dtype=jnp.int32))[0][2]

    return jax.lax.map(lambda row: jax.lax.map(play, (components, row)), keys)

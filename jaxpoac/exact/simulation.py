"""A seeded Monte Carlo value, for environments and policies that have no exact one."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.memory.rollout import rollout
from jaxpoac.policies.base import Mixture, Policy

# Episodes are stepped in chunks, so that memory does not grow with their number.
_CHUNK, _CHUNK_STEPS = 2048, 2**24


class SimulatedValue(NamedTuple):
    value: float
    standard_error: float


@pytree_dataclass
class _Uniform:
    """Uniform actions. It is its own memory, and remembers nothing."""

    actions: int = static()

    @property
    def memory(self) -> "_Uniform":
        return self

    def first(self, observation: Any) -> Int[Array, ""]:
        return jnp.int32(0)

    def advance(self, carry: Int[Array, ""], action: Any, observation: Any) -> Int[Array, ""]:
        return carry

    def act(self, key: PRNGKeyArray, step: Any, carry: Int[Array, " N"]) -> Int[Array, " N"]:
        return jax.random.randint(key, carry.shape, 0, self.actions, jnp.int32)


def simulated_value(
    env: Env, policy: Policy | Mixture | None, *, episodes: int = 2**15, seed: int = 0
) -> SimulatedValue:
    """The mean return over at least `episodes` episodes. None stands for uniform actions."""
    episodes = check_count("episodes", episodes, 2, 10**8)
    key = jax.random.key(check_count("seed", seed, 0))
    if policy is None:
        if env.action_space.count is None:
            raise InputError("Continuous actions have no uniform policy.")
        policy = _Uniform(env.action_space.count)
    if isinstance(policy, Mixture):
        components = policy.components
        count = len(jax.tree.leaves(components)[0])
    else:
        components, count = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], policy), 1
    # Every component of a mixture plays the same number of episodes.
    each = max(-(-episodes // count), 2)
    chunk = min(each, _CHUNK, _CHUNK_STEPS // horizon_of(env))
    keys = jax.random.split(key, (-(-each // chunk), count))
    found = _returns(env.simulator(), components, keys, chunk, horizon_of(env))
    returns = np.asarray(found, np.float64)
    if not np.isfinite(returns).all():
        raise InputError("The environment gave a NaN or infinite reward.")
    variance = returns.var(axis=(0, 2), ddof=1).mean()
    return SimulatedValue(float(returns.mean()), float(np.sqrt(variance / returns.size)))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _returns(
    env: Env, components: Any, keys: PRNGKeyArray, episodes: int, horizon: int
) -> Float[Array, "chunks components episodes"]:
    def play(inputs: tuple[Any, PRNGKeyArray]) -> Float[Array, " episodes"]:
        policy, key = inputs
        reset_key, key = jax.random.split(key)

        def step_keys(step: Int[Array, ""]) -> PRNGKeyArray:
            return jax.random.split(jax.random.fold_in(key, step))

        played = rollout(
            # A user's policy may name its memory `windows` alone.
            getattr(policy, "windows", None) or policy.memory,
            lambda step, position: policy.act(step_keys(step)[0], step, position.carry),
            lambda step, states, _, action: env.play_batch(step_keys(step)[1], states, action),
            env.reset_batch(reset_key, episodes),
            horizon,
            env.can_end,
        )
        return played.returns(env.discount, horizon)

    return jax.lax.map(lambda row: jax.lax.map(play, (components, row)), keys)

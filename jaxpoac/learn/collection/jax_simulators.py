"""A round's steps and resets of parallel environments that run in JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxpoac.core import scopes
from jaxpoac.core.arithmetic import exactly
from jaxpoac.core.env import Env, Info, Outcome
from jaxpoac.core.pytrees import select_rows, take
from jaxpoac.core.sharding import Devices

_RESETS_PER_ENV = 2


class RoundKeys(NamedTuple):
    """Of the first resets, and of each step's resets and moves."""

    first: PRNGKeyArray
    starts: PRNGKeyArray
    moves: PRNGKeyArray

    @classmethod
    def of(cls, key: PRNGKeyArray, steps: int) -> "RoundKeys":
        # On a CPU, every split is a loop of its own to compile.
        keys = jax.random.split(jax.random.fold_in(key, steps), 2 * steps + 1)
        return cls(keys[0], keys[1::2], keys[2::2])


class JaxSimulators(NamedTuple):
    env: Env
    first: Any
    """A first state and observation for each environment."""
    starts: Callable[[Array, Bool[Array, " N"], Any], Any]
    """The same for the episodes that begin after a step, given which and what they replace."""
    step_keys: PRNGKeyArray

    @classmethod
    @jax.named_scope(scopes.ENVIRONMENT)
    def pooled(
        cls, env: Env, keys: RoundKeys, count: int, like: Any, devices: Devices
    ) -> "JaxSimulators":
        """Resets can cost far more than steps, so episodes begin from a pool of them."""
        size = _RESETS_PER_ENV * count
        # Every device gets the whole pool, so that none waits for another during the steps.
        pool = devices.whole(devices.divided(_resets(env, keys.first, size, like)))
        draws = jax.random.bits(keys.starts[0], (len(keys.starts), count), jnp.uint32)
        places = (draws % size).astype(jnp.int32)

        def starts(step: Array, over: Bool[Array, " N"], now: Any) -> Any:
            return devices.divided(take(pool, devices.divided(places[step])))

        return cls(
            env, devices.divided(take(pool, slice(None, None, _RESETS_PER_ENV))), starts, keys.moves
        )

    @classmethod
    @jax.named_scope(scopes.ENVIRONMENT)
    def independent(cls, env: Env, keys: RoundKeys, count: int, like: Any) -> "JaxSimulators":
        """Every episode begins from a reset of its own."""

        def starts(step: Array, over: Bool[Array, " N"], now: Any) -> Any:
            return jax.lax.cond(
                over.any(), lambda: _resets(env, keys.starts[step], count, like), lambda: now
            )

        return cls(env, _resets(env, keys.first, count, like), starts, keys.moves)

    @jax.named_scope(scopes.ENVIRONMENT)
    @exactly
    def stepped(
        self, step: Array, states: Any, action: Any, stop: Bool[Array, " N"]
    ) -> tuple[Any, Outcome, Info]:
        """Where an episode is over, the state and the observation are the next one's first."""
        states, outcome, info = self.env.play_batch_with_info(self.step_keys[step], states, action)
        over = stop | outcome.terminated | outcome.truncated
        now = _like(self.first, (states, outcome.observation))
        states, observation = select_rows(over, self.starts(step, over, now), now)
        return states, outcome._replace(observation=observation), info


@exactly
def _resets(env: Env, key: PRNGKeyArray, count: int, like: Any) -> Any:
    return _like(like, env.reset_batch(key, count))


@exactly
def blank_simulators(env: Env, key: PRNGKeyArray, count: int) -> Any:
    """Zeros in the dtypes that a step leaves, which Python numbers in a first state lack."""

    def stepped() -> Any:
        states, observation = env.reset_batch(key, count)
        action = jax.vmap(env.action_space.blank, axis_size=count)()
        return env.play_batch(key, states, action)[0], observation

    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), jax.eval_shape(stepped))


def _like(like: Any, tree: Any) -> Any:
    return jax.tree.map(lambda model, leaf: leaf.astype(model.dtype), like, tree)

"""A round's steps and resets of parallel environments that run in JAX."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxpoac.core import scopes
from jaxpoac.core.arithmetic import exactly
from jaxpoac.core.env import Env, Info, Outcome
from jaxpoac.core.pytrees import select_rows, take
from jaxpoac.core.sharding import Devices

_RESETS_PER_ENV = 2

Stepped = tuple[Any, Outcome, Info]
"""Where an episode is over, the state and the observation are the next one's first."""


class JaxSimulators(NamedTuple):
    env: Env
    pool: Any
    """First states and observations. Resets can cost far more than steps, so these are reused."""
    places: Int[Array, "L N"]
    start_keys: PRNGKeyArray
    step_keys: PRNGKeyArray
    devices: Devices

    @classmethod
    @jax.named_scope(scopes.ENVIRONMENT)
    def of(
        cls, env: Env, request: Any, like: Any, measured: int, devices: Devices
    ) -> "JaxSimulators":
        """`like` holds the states and observations of all the environments."""
        keys = jax.random.split(jax.random.fold_in(request.key, request.steps), 3)
        (length, count), pooled = request.cuts.shape, _RESETS_PER_ENV * request.streams

        @exactly
        def resets(count: int) -> Any:
            return _like(like, env.reset_batch(keys[0], count))

        @jax.named_scope(scopes.MEASURING)
        def few() -> Any:
            return take(resets(measured), jnp.arange(pooled, dtype=jnp.int32) % measured)

        # Every device gets the whole pool, so that none waits for another during the steps.
        pool = jax.lax.cond(request.measures, few, lambda: devices.divided(resets(pooled)))
        pool = devices.whole(pool)
        # Within the loop, each of these would be a loop of its own on a CPU.
        fold, steps = jax.vmap(jax.random.fold_in, (None, 0)), jnp.arange(length, dtype=jnp.int32)
        start_keys, step_keys = fold(keys[1], steps), fold(keys[2], steps)
        places = jax.vmap(lambda key: jax.random.randint(key, (count,), 0, pooled))(start_keys)
        return cls(env, pool, places, start_keys, step_keys, devices)

    def pooled(self, step: Array, states: Any, action: Any, stop: Bool[Array, " N"]) -> Stepped:
        starts = self.devices.divided(take(self.pool, self.devices.divided(self.places[step])))
        return self._stepped(step, states, action, stop, lambda over, now: starts)

    @jax.named_scope(scopes.MEASURING)
    def measured(
        self, count: int, step: Array, states: Any, action: Any, stop: Bool[Array, " N"]
    ) -> Stepped:
        """Only the first `count` move, and their episodes begin afresh. The rest copy the last."""

        @exactly
        def fresh() -> Any:
            return _like(self.pool, self.env.reset_batch(self.start_keys[step], count))

        def starts(over: Bool[Array, " M"], now: Any) -> Any:
            return jax.lax.cond(over.any(), fresh, lambda: now)

        found = self._stepped(step, *take((states, action, stop), slice(count)), starts)
        if count < len(stop):
            found = take(found, jnp.arange(len(stop), dtype=jnp.int32).clip(max=count - 1))
        return self.devices.divided(found)

    @exactly
    def _stepped(self, step: Array, states: Any, action: Any, stop: Array, starts: Any) -> Stepped:
        states, outcome, info = self.env.play_batch_with_info(self.step_keys[step], states, action)
        over = stop | outcome.terminated | outcome.truncated
        now = _like(self.pool, (states, outcome.observation))
        states, observation = select_rows(over, starts(over, now), now)
        return states, outcome._replace(observation=observation), info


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

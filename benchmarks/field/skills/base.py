"""What a skill's task provides, and how a policy is scored on it."""

import abc
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

import jaxpoac

Key = PRNGKeyArray
Index = Int[Array, ""]
Observation = Float[Array, " width"]
Start = tuple[Any, Observation]
Step = tuple[Any, Observation, Float[Array, ""]]


class Skill(abc.ABC):
    """A task of a fixed length, with a scripted player and a baseline that lacks the skill."""

    horizon: int
    actions: int

    @abc.abstractmethod
    def reset(self, key: Key) -> Start: ...

    @abc.abstractmethod
    def step(self, key: Key, state: Any, action: Index) -> Step: ...

    @abc.abstractmethod
    def script(self, state: Any) -> Index:
        """A good action, from no more than the episode has shown. It need not be the best."""

    def baseline(self, key: Key, state: Any) -> Index:
        return draw(key, self.actions)

    @functools.cached_property
    def env(self) -> Any:
        shape = jax.eval_shape(self.reset, jax.random.key(0))[1].shape
        return jaxpoac.make_env(
            self.reset, self.step, horizon=self.horizon, actions=self.actions, observations=shape
        )


class Mixed(Skill):
    """Another task, seen through a fixed dense linear map and a little noise."""

    def __init__(self, inner: Skill, width: int):
        self.inner, self.width = inner, width
        self.horizon, self.actions = inner.horizon, inner.actions

    def reset(self, key: Key) -> Start:
        for_task, for_noise = jax.random.split(key)
        state, observation = self.inner.reset(for_task)
        return state, self._mix(for_noise, observation)

    def step(self, key: Key, state: Any, action: Index) -> Step:
        for_task, for_noise = jax.random.split(key)
        state, observation, reward = self.inner.step(for_task, state, action)
        return state, self._mix(for_noise, observation), reward

    def script(self, state: Any) -> Index:
        return self.inner.script(state)

    def _mix(self, key: Key, observation: Observation) -> Observation:
        matrix = np.random.default_rng(0).normal(size=(len(observation), self.width))
        noise = 0.05 * jax.random.normal(key, (self.width,))
        return (observation @ matrix + noise) / self.width**0.5


def draw(key: Key, count: int, shape: tuple[int, ...] = ()) -> Int[Array, "..."]:
    return jax.random.randint(key, shape, 0, count)


def joined(*parts: ArrayLike) -> Observation:
    return jnp.concatenate([jnp.asarray(part, jnp.float32).ravel() for part in parts])


@functools.partial(jax.jit, static_argnums=(0, 3))
def returns(skill: Skill, policy: Any, key: Key, episodes: int) -> Float[Array, "3 episodes"]:
    """Those of the baseline, the script and the policy, or of the first two if it is None.

    All meet the same luck, which takes much of the noise out of their differences.
    """
    for_reset, for_steps = jax.random.split(key)
    start, first_seen = jax.vmap(skill.reset)(jax.random.split(for_reset, episodes))
    keys = jax.random.split(for_steps, (skill.horizon, 2, episodes))

    def play(act: Any, memory: Any = None) -> Float[Array, " episodes"]:
        def advance(now: tuple, inputs: tuple) -> tuple[tuple, Float[Array, " episodes"]]:
            (state, carry), (time, (for_action, for_step)) = now, inputs
            action = act(for_action, time, carry, state)
            state, seen, reward = jax.vmap(skill.step)(for_step, state, action)
            carry = None if memory is None else jax.vmap(memory.advance)(carry, action, seen)
            return (state, carry), reward

        carry = None if memory is None else jax.vmap(memory.first)(first_seen)
        return jax.lax.scan(advance, (start, carry), (jnp.arange(skill.horizon), keys))[1].sum(0)

    rows = [
        play(lambda keys, time, carry, state: jax.vmap(skill.baseline)(keys, state)),
        play(lambda keys, time, carry, state: jax.vmap(skill.script)(state)),
    ]
    if policy is not None:
        rows += [play(lambda keys, time, carry, _: policy.act(keys[0], time, carry), policy.memory)]
    return jnp.stack(rows).astype(jnp.float32)


def score(skill: Skill, policy: Any, seed: int, episodes: int = 2048) -> tuple[float, float]:
    """0 for the baseline and 1 for the script, with its standard error by the delta method."""
    key = jax.random.fold_in(jax.random.key(seed), 1)
    low, high, own = np.asarray(returns(skill, policy, key, episodes), float)
    span = (high - low).mean()
    share = (own - low).mean() / span
    return share, (own - low - share * (high - low)).std(ddof=1) / span / episodes**0.5

"""A task as a learner without memory meets it: stacked observations, and automatic resets."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

Carry = tuple[Float[Array, " window"], Int[Array, ""]]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Stack:
    """The last `memory` observations and actions, the newest observation, and the step.

    With a `memory` of None, it is the newest observation alone.
    """

    space: Any
    actions: int
    horizon: int
    memory: int | None

    @property
    def width(self) -> int:
        clock = 0 if self.memory is None else self.horizon
        return self._past + self.space.width + clock

    @property
    def _past(self) -> int:
        return (self.memory or 0) * (self.space.width + self.actions)

    def first(self, observation: Any) -> Carry:
        return jnp.append(jnp.zeros(self._past), self.space.encode(observation)), jnp.int32(0)

    def advance(self, carry: Carry, action: Int[Array, ""], observation: Any) -> Carry:
        window, step = carry
        parts = [window, jax.nn.one_hot(action, self.actions), self.space.encode(observation)]
        return jnp.concatenate(parts)[-len(window) :], step + 1

    def features(self, carry: Carry) -> Float[Array, " width"]:
        window, step = carry
        return jnp.append(window, jax.nn.one_hot(step, self.width - len(window)))


@dataclasses.dataclass(frozen=True)
class Restarting:
    """`reset` and `step` as gymnax 0.0.9 orders them, with the simulator as their parameters."""

    stack: Stack

    def reset(self, key: PRNGKeyArray, env: Any) -> tuple[Float[Array, " width"], tuple]:
        state, observation = env.reset(key)
        carry = self.stack.first(observation)
        return self.stack.features(carry), (state, carry)

    def step(self, key: PRNGKeyArray, episode: tuple, action: Int[Array, ""], env: Any) -> tuple:
        (state, carry), (for_step, for_reset) = episode, jax.random.split(key)
        if env.can_end:
            state, (observation, reward, *ended) = env.play(for_step, state, action)
        else:
            (state, observation, reward), ended = env.step(for_step, state, action), []
        carry = self.stack.advance(carry, action, observation)
        done = jnp.array([carry[1] == self.stack.horizon, *ended]).any()
        fresh, going = self.reset(for_reset, env), (self.stack.features(carry), (state, carry))
        return *jax.tree.map(lambda a, b: jnp.where(done, a, b), fresh, going), reward, done, {}

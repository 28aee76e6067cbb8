"""`observe_reward`: each observation becomes the pair of itself and the last reward."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpoac.core.env import EndingEnv, Env, Info, Outcome, State
from jaxpoac.core.errors import InputError
from jaxpoac.core.masks import Masked
from jaxpoac.core.products import Product
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.core.spaces import Box, Space
from jaxpoac.envs.base.declared import DeclaredEnv


@dataclasses.dataclass(frozen=True)
class _OfFirst:
    """A mask function, applied to a pair's observation."""

    function: Callable[[Any], Any]

    def __call__(self, pair: tuple[Any, Any]) -> Any:
        return self.function(pair[0])


def paired_with_reward(space: Space) -> Space:
    """The space of `(observation, reward)`, with the mask that `space` has."""
    if isinstance(space, Masked):
        return Masked(paired_with_reward(space.space), _OfFirst(space.function))
    return Product((0, 1), (space, Box(())))


@pytree_dataclass
class RewardObserved(DeclaredEnv):
    inner: Any

    @property
    def raised_limit(self) -> bool:
        return self.inner.raised_limit

    def reward_bounds(self) -> tuple[Any, Any] | None:
        return self.inner.reward_bounds()

    def simulator(self) -> "RewardObserved":
        return dataclasses.replace(self, inner=self.inner.simulator())

    def reset(self, key: PRNGKeyArray) -> tuple[State, Any]:
        state, observation = self.inner.reset(key)
        return state, (observation, jnp.float32(0))

    def reset_batch(self, key: PRNGKeyArray, episodes: int) -> tuple[State, Any]:
        states, observation = self.inner.reset_batch(key, episodes)
        return states, (observation, jnp.zeros(episodes, jnp.float32))

    def step(self, key: PRNGKeyArray, state: State, action: Any) -> tuple:
        later, observation, reward, *ends = self.inner.step(key, state, action)
        return later, _pair(observation, reward), reward, *ends

    def play_batch(self, key: PRNGKeyArray, states: State, actions: Any) -> tuple[State, Outcome]:
        return _shown(*self.inner.play_batch(key, states, actions))

    def play_with_info(
        self, key: PRNGKeyArray, state: State, action: Any
    ) -> tuple[State, Outcome, Info]:
        return _shown(*self.inner.play_with_info(key, state, action))


@pytree_dataclass
class EndingRewardObserved(RewardObserved, EndingEnv):
    def play(self, key: PRNGKeyArray, state: State, action: Any) -> tuple[State, Outcome]:
        return _shown(*self.inner.play(key, state, action))


def observing_reward(env: Any, wanted: bool = True) -> Env:
    """`env`, showing its rewards if that is `wanted`. The reward before the first step is 0."""
    if not isinstance(wanted, bool):
        raise InputError(f"`observe_reward` must be true or false, not {wanted!r}.")
    if not wanted or isinstance(env, RewardObserved):
        return env
    if not env.runs_in_jax:
        return env.observing_reward()
    kind = EndingRewardObserved if env.can_end else RewardObserved
    spaces = env.action_space, paired_with_reward(env.observation_space)
    return kind(env.discount, env.horizon, *spaces, env, info_names=env.info_names)


def _pair(observation: Any, reward: Float[Array, "*batch"]) -> tuple[Any, Float[Array, "*batch"]]:
    return observation, jnp.asarray(reward, jnp.float32)


def _shown(state: State, outcome: Outcome, *info: Info) -> Any:
    return state, outcome._replace(observation=_pair(*outcome[:2])), *info

"""A jaxpoac environment as the outside PPO sees it: one-hot windows, and resets by itself."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.env import Env, State
from jaxpoac.core.pytrees import select
from jaxpoac.memory.windows import Windows


class Episode(NamedTuple):
    state: State
    window: Int[Array, ""]
    step: Int[Array, ""]
    earned: Float[Array, ""]
    last_return: Float[Array, ""]
    """What the previous episode earned."""


@dataclasses.dataclass(frozen=True)
class StackedWindows:
    """`reset` and `step` as gymnax 0.0.9 orders them, with the simulator as its parameters."""

    windows: Windows
    horizon: int

    def features(
        self, step: Int[Array, "*batch"], window: Int[Array, "*batch"]
    ) -> Float[Array, "*batch F"]:
        """One-hot codes of each remembered observation and action, the latest, and the step."""
        pair = (self.windows.observations, self.windows.actions)
        sizes = (*pair * self.windows.memory, self.windows.observations)
        codes = map(jax.nn.one_hot, jnp.unravel_index(window, sizes), sizes)
        return jnp.concatenate([*codes, jax.nn.one_hot(step, self.horizon)], axis=-1)

    def all_features(self) -> Float[Array, "H W F"]:
        return self.features(*jnp.indices((self.horizon, self.windows.count)))

    def reset(self, key: PRNGKeyArray, env: Env) -> tuple[Float[Array, " F"], Episode]:
        state, observation = env.reset(key)
        zero = jnp.float32(0)
        episode = Episode(state, self.windows.first(observation), jnp.int32(0), zero, zero)
        return self.features(episode.step, episode.window), episode

    def step(
        self, key: PRNGKeyArray, episode: Episode, action: Int[Array, ""], env: Env
    ) -> tuple[Float[Array, " F"], Episode, Float[Array, ""], Bool[Array, ""], dict]:
        for_step, for_reset = jax.random.split(key)
        state, observation, reward = env.step(for_step, episode.state, action)
        earned = episode.earned + env.discount**episode.step * reward
        window = self.windows.advance(episode.window, action, observation)
        going = Episode(state, window, episode.step + 1, earned, episode.last_return)
        done = going.step == self.horizon
        episode = select(done, self.reset(for_reset, env)[1]._replace(last_return=earned), going)
        return self.features(episode.step, episode.window), episode, reward, done, {}

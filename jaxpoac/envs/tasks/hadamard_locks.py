"""The rich-observation lock, from its rules in Zhang et al., "Efficient Reinforcement Learning in
Block MDPs" (2022)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.env import EndingEnv, Outcome
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.users.functions import checked_declaration

_DEAD, _STATES = 2, 3
_MOST_HORIZON = 1000
_CONSOLATION = 0.1


class Place(NamedTuple):
    state: Int[Array, ""]
    step: Int[Array, ""]
    cue: Int[Array, ""]


@pytree_dataclass
class HadamardLock(DeclaredEnv, EndingEnv):
    secrets: Int[Array, "cues H 2"]
    """The action that keeps each live state alive."""
    noise: Float[Array, ""]
    cued: bool = static()

    def reset(self, key: PRNGKeyArray) -> tuple[Place, Float[Array, " O"]]:
        coin_key, noise_key = jax.random.split(key)
        state, cue = jax.random.bernoulli(coin_key, jnp.float32(0.5), (2,)).astype(jnp.int32)
        place = Place(state, jnp.int32(0), cue * self.cued)
        return place, self._observe(noise_key, place)

    def play(self, key: PRNGKeyArray, state: Place, action: Array) -> tuple[Place, Outcome]:
        coin_key, noise_key = jax.random.split(key)
        coin: Bool[Array, ""] = jax.random.bernoulli(coin_key, jnp.float32(0.5))
        alive = state.state != _DEAD
        right = alive & (action == self.secrets[state.cue, state.step, state.state % 2])
        opened = jnp.float32(state.step == self.horizon - 1)
        reward = jnp.where(right, opened, _CONSOLATION * jnp.float32(alive & coin))
        place = Place(jnp.where(right, coin.astype(jnp.int32), _DEAD), state.step + 1, state.cue)
        never = jnp.bool_(False)
        return place, Outcome(self._observe(noise_key, place), reward, never, never)

    def _observe(self, key: PRNGKeyArray, place: Place) -> Float[Array, " O"]:
        parts = [(place.state, _STATES), (place.step, self.horizon + 1)]
        parts += [(jnp.where(place.step == 0, place.cue, -1), 2)] * self.cued
        plain = jnp.concatenate([jax.nn.one_hot(*part, dtype=jnp.float32) for part in parts])
        mix = scipy.linalg.hadamard(self.observation_space.width, np.float32)[:, : len(plain)]
        return matmul(mix, plain + self.noise * jax.random.normal(key, plain.shape, jnp.float32))


def hadamard_lock(
    horizon: int = 25, noise: float = 0.1, actions: int = 10, seed: int = 0
) -> HadamardLock:
    """BRIEE's lock: noisy mixed vectors, and a small reward for the first wrong action."""
    return _lock(horizon, noise, actions, seed, cued=False)


def cued_hadamard_lock(
    horizon: int = 20, noise: float = 0.1, actions: int = 10, seed: int = 0
) -> HadamardLock:
    """BRIEE's lock, whose last secret action depends on a cue that only the first step shows."""
    return _lock(horizon, noise, actions, seed, cued=True)


def _lock(horizon: int, noise: float, actions: int, seed: int, cued: bool) -> HadamardLock:
    horizon = check_count("horizon", horizon, maximum=_MOST_HORIZON)
    actions = check_count("actions", actions, 2)
    if not 0 <= noise < math.inf:
        raise InputError(f"noise must be a number from 0 up, not {noise}.")
    rng = np.random.default_rng(check_count("seed", seed, 0))
    secrets = np.tile(rng.integers(actions, size=(horizon, 2)), (1 + cued, 1, 1))
    secrets[1:, -1] = (secrets[0, -1] + rng.integers(1, actions, 2)) % actions
    width = 2 ** math.ceil(math.log2(_STATES + horizon + 1 + 2 * cued))
    declared = checked_declaration(1.0, horizon, actions, (width,))
    return HadamardLock(*declared, jnp.int32(secrets), jnp.float32(noise), cued)

"""RockSample (Smith and Simmons), with a random start."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.env import EndingEnv, Outcome
from jaxpoac.core.errors import check_count
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.sampling import uniforms
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.users.functions import checked_declaration

NORTH, EAST, SOUTH, WEST, SAMPLE, FIRST_CHECK = range(6)
_PRIZE = 10.0
_HALVING_DISTANCE = 20.0


class Rover(NamedTuple):
    row: Int[Array, ""]
    column: Int[Array, ""]
    good: Int[Array, ""]
    """A bit for each rock."""


@pytree_dataclass
class RockSample(DeclaredEnv, EndingEnv):
    """An observation is the row and the column, one-hot, then ±1 for a rock just checked."""

    rock_bit: Int[ArrayLike, "n n"]
    """Zero in a cell without a rock."""
    accuracy: Float[ArrayLike, "n n K"]
    rocks: int = static()

    def reset(self, key: PRNGKeyArray) -> tuple[Rover, Float[Array, " D"]]:
        size = jnp.shape(self.rock_bit)[0]
        limits = np.array([size, size - 1, 1 << self.rocks], np.int32)
        rover = Rover(*jax.random.randint(key, (3,), 0, limits, jnp.int32))
        return rover, self._observe(rover, jnp.int32(0), jnp.float32(0))

    def play(self, key: PRNGKeyArray, state: Rover, action: Array) -> tuple[Rover, Outcome]:
        return self._move(jax.random.uniform(key, (), jnp.float32), state, action)

    def play_batch(self, key: PRNGKeyArray, states: Rover, actions: Array) -> tuple[Rover, Outcome]:
        return jax.vmap(self._move)(uniforms(key, actions.shape), states, actions)

    def _move(
        self, uniform: Float[Array, ""], rover: Rover, action: Array
    ) -> tuple[Rover, Outcome]:
        def along(place: Array, forward: int, back: int) -> Array:
            moved = jnp.select([action == forward, action == back], [place + 1, place - 1], place)
            return moved.clip(0, last)

        last = jnp.shape(self.rock_bit)[0] - 1
        row, column = along(rover.row, SOUTH, NORTH), along(rover.column, EAST, WEST)
        sampled = jnp.where(action == SAMPLE, jnp.asarray(self.rock_bit)[row, column], 0)
        left = column == last
        gains = (left | (sampled & rover.good > 0)).astype(jnp.float32)
        reward = _PRIZE * (gains - (sampled & ~rover.good > 0).astype(jnp.float32))

        rock = jnp.maximum(action - FIRST_CHECK, 0)
        right = uniform < jnp.asarray(self.accuracy)[row, column, rock]
        reading = 2 * (right == (rover.good >> rock & 1 == 1)).astype(jnp.float32) - 1
        later = Rover(row, column, rover.good & ~sampled)
        observation = self._observe(later, rock, jnp.where(action >= FIRST_CHECK, reading, 0))
        return later, Outcome(observation, reward, left, jnp.bool_(False))

    def _observe(self, rover: Rover, rock: Array, reading: Array) -> Float[Array, " D"]:
        size = jnp.shape(self.rock_bit)[0]
        slot = jnp.arange(2 * size + self.rocks, dtype=jnp.int32)
        place = (slot == rover.row) | (slot == size + rover.column)
        return jnp.where(slot == 2 * size + rock, reading, place.astype(jnp.float32))


def rocksample(
    size: int = 11, rocks: int = 11, horizon: int = 1000, discount: float = 0.99, seed: int = 0
) -> RockSample:
    """Check rocks with a sensor that fades with distance, sample the good ones, and leave east."""
    size = check_count("size", size, 2, 1000)
    rocks = check_count("rocks", rocks, 1, min(30, size * (size - 1)))
    rng = np.random.default_rng(check_count("seed", seed, 0))
    places = np.divmod(rng.choice(size * (size - 1), rocks, replace=False), size - 1)
    return on_map(size, np.transpose(places), horizon, discount)


def on_map(size: int, places: Int[np.ndarray, "K 2"], horizon: int, discount: float) -> RockSample:
    """With rocks at these rows and columns, none of them in the last column."""
    rocks, (rows, columns) = len(places), np.transpose(places)
    rock_bit = np.zeros((size, size), np.int32)
    rock_bit[rows, columns] = 1 << np.arange(rocks)
    row, column = np.indices((size, size))[..., None]
    accuracy = (1 + 2 ** (-np.hypot(row - rows, column - columns) / _HALVING_DISTANCE)) / 2
    declaration = checked_declaration(discount, horizon, FIRST_CHECK + rocks, (2 * size + rocks,))
    return RockSample(*declaration, rock_bit, accuracy.astype(np.float32), rocks)

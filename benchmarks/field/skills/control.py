"""Running a shop and a machine, whose condition is hidden."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import one_hot
from jaxtyping import Array, Float, Int
from scipy.stats import poisson

from benchmarks.field.skills.base import Index, Key, Skill, Start, Step, draw, joined
from benchmarks.field.skills.tracking import posterior


class Shop(NamedTuple):
    busy: Index
    stock: Index
    on_order: Int[Array, "3"]
    belief: Float[Array, "2"]


class Inventory(Skill):
    """Order up to 12 items, which come three steps later. A sale pays 4, and a leftover costs 1.

    Demand is Poisson, with a hidden mean of 3 or 7, and is lost if unmet. The script orders up to
    a level that its belief sets. The baseline always orders 3.
    """

    horizon, actions = 50, 13
    _EXACTLY = poisson.pmf(np.arange(40), [[3], [7]])
    _AT_LEAST = poisson.sf(np.arange(40) - 1, [[3], [7]])

    def reset(self, key: Key) -> Start:
        shop = Shop(draw(key, 2), jnp.int32(10), jnp.full(3, 5, jnp.int32), joined(0.5, 0.5))
        return shop, joined(shop.stock, 0)

    def step(self, key: Key, state: Shop, action: Index) -> Step:
        exactly, at_least = jnp.asarray(self._EXACTLY), jnp.asarray(self._AT_LEAST)
        sold = jnp.minimum(state.stock, jax.random.choice(key, 40, p=exactly[state.busy]))
        left = state.stock - sold
        belief = posterior(state.belief, jnp.where(left > 0, exactly, at_least)[:, sold])
        stock, on_order = left + state.on_order[0], jnp.append(state.on_order[1:], action)
        return Shop(state.busy, stock, on_order, belief), joined(stock, sold), 4.0 * sold - left

    def script(self, state: Shop) -> Index:
        level, most = state.belief @ jnp.array([[16.0, 3.0], [35.0, 7.0]])
        return jnp.clip(level - state.stock - state.on_order.sum(), 0, most).round().astype(int)

    def baseline(self, key: Key, state: Shop) -> Index:
        return jnp.int32(3)


class Machine(NamedTuple):
    wear: Index
    belief: Float[Array, "4"]
    time: Index


class Maintenance(Skill):
    """Run a machine that wears behind a noisy sensor, inspect it for 0.5, or replace it for 4.

    The script replaces it once the wear that it expects is high, and the baseline every 12 steps.
    """

    horizon, actions = 100, 3
    _RUN, _REPLACE = 0, 2
    _WEARING = np.diag([0.94, 0.9, 0.85, 1]) + np.diag([0.06, 0.1, 0.15], k=1)
    _SENSOR = np.array([[13, 5, 2], [9, 7, 4], [4, 8, 8], [2, 5, 13]]) / 20
    _INSPECTION = np.array([[19, 1, 0], [1, 18, 1], [0, 1, 19], [0, 0, 20]]) / 20
    _OUTPUT = np.array([1, 0.8, 0.3, -3])

    def reset(self, key: Key) -> Start:
        return Machine(jnp.int32(0), one_hot(0, 4), jnp.int32(0)), one_hot(0, 3)

    def step(self, key: Key, state: Machine, action: Index) -> Step:
        for_wear, for_reading = jax.random.split(key)
        moves = jnp.where(action == self._REPLACE, one_hot(0, 4), self._WEARING)
        readings = jnp.stack([self._SENSOR, self._INSPECTION, self._SENSOR])[action]
        rewards = jnp.stack([self._OUTPUT, self._OUTPUT - 0.5, np.full(4, -4.0)])[action]
        wear = jax.random.choice(for_wear, 4, p=moves[state.wear])
        reading = jax.random.choice(for_reading, 3, p=readings[wear])
        belief = posterior(state.belief @ moves, readings[:, reading])
        return Machine(wear, belief, state.time + 1), one_hot(reading, 3), rewards[state.wear]

    def script(self, state: Machine) -> Index:
        worn = state.belief @ jnp.array([0, 0.25, 0.8, 2]) > 0.55
        return jnp.where(worn & (state.time < self.horizon - 3), self._REPLACE, self._RUN)

    def baseline(self, key: Key, state: Machine) -> Index:
        return jnp.where(state.time % 12 == 11, self._REPLACE, self._RUN)

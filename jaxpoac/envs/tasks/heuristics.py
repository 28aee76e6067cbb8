"""Policies for RockSample and Battleship that know the rules, but not the hidden state.

Each is its own memory.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.products import MASK_FIELD
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.envs.tasks.battleship import Battleship
from jaxpoac.envs.tasks.rocksample import EAST, FIRST_CHECK, NORTH, SAMPLE, SOUTH, WEST, RockSample

_GIVE_UP_BELOW, _APPROACH_ABOVE, _SAMPLE_ABOVE = 0.2, 0.7, 0.95
_WEIGHT_OF_A_HIT = 5.0


class Survey(NamedTuple):
    place: Int[Array, " 2"]
    good: Float[Array, " K"]
    """The chance that each rock is good."""


@pytree_dataclass
class NearestRock:
    """Check the nearest rock that may be good, and fetch it if it seems so. Then leave."""

    task: RockSample

    @property
    def memory(self) -> "NearestRock":
        return self

    def first(self, observation: Float[Array, " D"]) -> Survey:
        place = observation[: -self.task.rocks].reshape(2, -1).argmax(axis=1).astype(jnp.int32)
        return Survey(place, jnp.full(self.task.rocks, 0.5, jnp.float32))

    def advance(self, carry: Survey, action: Array, observation: Float[Array, " D"]) -> Survey:
        place, reading = self.first(observation).place, observation[-self.task.rocks :]
        if_good = 0.5 + reading * (jnp.asarray(self.task.accuracy)[*place] - 0.5)
        good, bad = carry.good * if_good, (1 - carry.good) * (1 - if_good)
        spoilt = (action == SAMPLE) & ~self._offsets(place).any(axis=1)
        return Survey(place, jnp.where(spoilt, 0, good / (good + bad)))

    def act(self, key: PRNGKeyArray, step: Any, carry: Survey) -> Int[Array, " N"]:
        return jax.vmap(self._choose)(carry)

    def _choose(self, survey: Survey) -> Int[Array, ""]:
        offsets, wanted = self._offsets(survey.place), survey.good > _GIVE_UP_BELOW
        distances = jnp.abs(offsets).sum(axis=1)
        rock = jnp.where(wanted, distances, distances.max() + 1).argmin()
        (down, right), needed = (
            offsets[rock],
            jnp.where(distances[rock] > 0, _APPROACH_ABOVE, _SAMPLE_ABOVE),
        )
        return jnp.select(
            [~wanted.any(), survey.good[rock] < needed, right < 0, down < 0, down > 0, right > 0],
            [EAST, FIRST_CHECK + rock, WEST, NORTH, SOUTH, EAST],
            SAMPLE,
        ).astype(jnp.int32)

    def _offsets(self, place: Int[Array, " 2"]) -> Int[Array, "K 2"]:
        bits = jnp.asarray(self.task.rock_bit)
        rocks = 1 << jnp.arange(self.task.rocks, dtype=jnp.int32)
        cells = (bits.reshape(1, -1) == rocks[:, None]).argmax(axis=1).astype(jnp.int32)
        return jnp.stack(jnp.divmod(cells, len(bits)), axis=1) - place[None]


class Chart(NamedTuple):
    weight: Float[Array, "*batch n*n"]
    """0 for a miss, 1 for a cell not yet tried, and more for a hit."""
    untried: Bool[Array, "*batch n*n"]


@pytree_dataclass
class LikeliestCell:
    """Shoot where the most ships could lie, and count those that pass through hits for more."""

    task: Battleship

    @property
    def memory(self) -> "LikeliestCell":
        return self

    def first(self, observation: Any) -> Chart:
        return Chart(jnp.ones(self.task.size**2, jnp.float32), observation[MASK_FIELD])

    def advance(self, carry: Chart, action: Array, observation: Any) -> Chart:
        weight = carry.weight.at[action].set(_WEIGHT_OF_A_HIT * observation["hit"][0])
        return Chart(weight, observation[MASK_FIELD])

    def act(self, key: PRNGKeyArray, step: Any, carry: Chart) -> Int[Array, " N"]:
        boards = carry.weight.reshape(-1, self.task.size, self.task.size)
        cover = (self._across(boards) + self._across(boards.mT).mT).reshape(carry.weight.shape)
        return jnp.where(carry.untried, cover, -1).argmax(axis=1).astype(jnp.int32)

    def _across(self, boards: Float[Array, "N n n"]) -> Float[Array, "N n n"]:
        """For each cell, the total weight of the ships that could lie across it."""
        size, cover, products = self.task.size, jnp.zeros_like(boards), boards
        for length in range(2, max(self.task.lengths) + 1):
            products = products[..., :-1] * boards[..., length - 1 :]
            ahead = jnp.arange(size)[None] - jnp.arange(size - length + 1)[:, None]
            cover += products @ ((ahead >= 0) & (ahead < length)).astype(jnp.float32)
        return cover

"""Tasks whose reward must be searched for, or comes long after what earned it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import one_hot
from jaxtyping import Array, Bool, Int

from benchmarks.field.skills.base import Index, Key, Observation, Skill, Start, Step, draw, joined

Cell = Int[Array, "2"]
Flag = Bool[Array, ""]
_MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0], [0, 0]])


def _walk(cell: Cell, action: Index, side: int) -> Cell:
    return (cell + jnp.asarray(_MOVES)[action]).clip(0, side - 1)


class Corridor(NamedTuple):
    place: Index
    arm: Index
    """1 for up, -1 for down, and 0 until one is entered."""
    goal: Index
    told: Flag
    time: Index


class TMaze(Skill):
    """After Ni et al. (2023): turn as a cue said. A step behind the pace costs 1 / length.

    The cue is shown once: at the start or, if `active`, one cell behind it. Theirs also
    `shows_arm`, in the cue's place. The baseline walks to the junction, and turns up.
    """

    actions = 4
    _RIGHT, _UP, _LEFT, _DOWN = range(4)

    def __init__(self, length: int, active: bool, shows_arm: bool = False):
        self.shows_arm = shows_arm
        self.length, self.start, self.junction = length, int(active), length + active
        self.horizon = length + 1 + 2 * active

    def reset(self, key: Key) -> Start:
        zero, goal = jnp.int32(0), 2 * draw(key, 2) - 1
        return self._look(Corridor(zero + self.start, zero, goal, jnp.bool_(False), zero))

    def step(self, key: Key, state: Corridor, action: Index) -> Step:
        turn, forward = jnp.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[action]
        arm = jnp.where((state.place == self.junction) & (state.arm == 0), turn, state.arm)
        place, time = (state.place + (arm == 0) * forward).clip(0, self.junction), state.time + 1
        late = place < time - self.start
        reward = jnp.where(time == self.horizon, 1.0 * (arm == state.goal), late / -self.length)
        return *self._look(state._replace(place=place, arm=arm, time=time)), reward

    def script(self, state: Corridor) -> Index:
        cases = [~state.told, state.place < self.junction, state.goal > 0]
        return jnp.select(cases, [self._LEFT, self._RIGHT, self._UP], self._DOWN)

    def baseline(self, key: Key, state: Corridor) -> Index:
        return jnp.where(state.place < self.junction, self._RIGHT, self._UP)

    def _look(self, state: Corridor) -> Start:
        tells = (state.place == 0) & ~state.told
        seen = joined(state.place == self.junction, tells * state.goal + self.shows_arm * state.arm)
        return state._replace(told=state.told | tells), seen


class Errand(NamedTuple):
    cell: Cell
    key_cell: Cell
    held: Flag
    apple: Index
    """The action that catches it, or -1 if none is falling."""
    time: Index


class KeyToDoor(Skill):
    """After Hung et al. (2019): 8 steps to fetch a key, 60 among apples, and then a door.

    The key pays nothing, and is not shown once held. One apple in ten pays 10 if caught. With the
    key, action 0 opens the door for 5. The baseline is the script without the key.
    """

    _ROOM, _DOOR = 8, 68
    horizon, actions = _DOOR + 1, 4

    def reset(self, key: Key) -> Start:
        corner, key_cell = jnp.zeros(2, jnp.int32), 1 + draw(key, 3, (2,))
        return self._look(Errand(corner, key_cell, jnp.bool_(False), jnp.int32(-1), jnp.int32(0)))

    def step(self, key: Key, state: Errand, action: Index) -> Step:
        for_worth, for_fall, for_side = jax.random.split(key, 3)
        cell, time = _walk(state.cell, action, 4), state.time + 1
        held = state.held | (state.time < self._ROOM) & (cell == state.key_cell).all()
        ripe = (action == state.apple) & jax.random.bernoulli(for_worth, 0.1)
        opened = (state.time == self._DOOR) & held & (action == 0)
        falls = (self._phase(time) == 1) & jax.random.bernoulli(for_fall, 0.3)
        apple = jnp.where(falls, draw(for_side, 4), -1)
        later = Errand(cell, state.key_cell, held, apple, time)
        return *self._look(later), 10.0 * ripe + 5.0 * opened

    def script(self, state: Errand) -> Index:
        to_key = jnp.int32(state.cell[0] < state.key_cell[0])
        return jnp.where(state.time < self._ROOM, to_key, jnp.maximum(state.apple, 0))

    def baseline(self, key: Key, state: Errand) -> Index:
        return jnp.where(state.time < self._ROOM, 2, self.script(state))

    def _phase(self, time: Index) -> Index:
        return jnp.int32(time >= self._ROOM) + (time >= self._DOOR)

    def _look(self, state: Errand) -> Start:
        phase = self._phase(state.time)
        room = joined(one_hot(state.cell, 4), ~state.held * one_hot(state.key_cell, 4))
        return state, joined(one_hot(phase, 3), (phase == 0) * room, one_hot(state.apple, 4))


class Room(NamedTuple):
    cell: Cell
    goal: Cell
    visited: Bool[Array, "5 5"]
    time: Index


class DarkRoom(Skill):
    """After Laskin et al. (2022): a hidden cell of 25 pays 1 a step, in four tries of 12 steps.

    The agent sees its cell and its last reward. The script goes to the nearest cell that it has
    not tried, until it finds the one that pays.
    """

    horizon, actions = 48, 5

    def reset(self, key: Key) -> Start:
        middle = jnp.full(2, 2, jnp.int32)
        room = Room(middle, draw(key, 5, (2,)), jnp.zeros((5, 5), bool), jnp.int32(0))
        return room, joined(one_hot(middle, 5), 0)

    def step(self, key: Key, state: Room, action: Index) -> Step:
        cell, time = _walk(state.cell, action, 5), state.time + 1
        reward, visited = 1.0 * (cell == state.goal).all(), state.visited.at[*cell].set(True)
        cell = jnp.where(time % 12 == 0, 2, cell)
        return Room(cell, state.goal, visited, time), joined(one_hot(cell, 5), reward), reward

    def script(self, state: Room) -> Index:
        cells = jnp.array(list(np.ndindex(5, 5)))
        distances = jnp.where(state.visited.ravel(), jnp.inf, abs(cells - state.cell).sum(axis=1))
        aim = jnp.where(state.visited[*state.goal], state.goal, cells[distances.argmin()])
        return abs(state.cell + _MOVES - aim).sum(axis=1).argmin()


class LockWithStatic(Skill):
    """A lock of 14 digits. After a wrong one, a screen shows fresh noise at every step.

    The code is the same in every episode, and the script knows it.
    """

    horizon, actions = 14, 4
    _CODE = np.random.default_rng(0).integers(actions, size=horizon)

    def reset(self, key: Key) -> Start:
        return (jnp.bool_(True), jnp.int32(0)), self._screen(key, jnp.bool_(True))

    def step(self, key: Key, state: tuple, action: Index) -> Step:
        right, time = state[0] & (action == self.script(state)), state[1] + 1
        return (right, time), self._screen(key, right), 1.0 * (right & (time == self.horizon))

    def script(self, state: tuple) -> Index:
        return jnp.asarray(self._CODE)[state[1]]

    def _screen(self, key: Key, right: Flag) -> Observation:
        return joined(right, ~right * jax.random.normal(key, (12,)))

"""The last M observation-action pairs and the current observation, as one integer."""

import dataclasses
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.errors import InputError, check_memory

Indices = TypeVar("Indices", jax.Array, np.ndarray, int)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Windows:
    """Window `w = z * O + o`: `z` numbers the remembered pairs and `o` is the observation.

    Before M steps have passed, the missing pairs read as observation 0 and action 0.
    """

    observations: int
    actions: int
    memory: int

    @property
    def pasts(self) -> int:
        """How many values `z` takes."""
        return int((self.observations * self.actions) ** self.memory)

    @property
    def count(self) -> int:
        return self.pasts * self.observations

    def first(self, observation: Indices) -> Indices:
        return observation

    def next_past(self, window: Indices, action: Indices) -> Indices:
        return (window * self.actions + action) % self.pasts

    def advance(self, window: Indices, action: Indices, observation: Indices) -> Indices:
        return self.next_past(window, action) * self.observations + observation


def make_windows(observations: int, actions: int, memory: int, horizon: int) -> Windows:
    """Windows whose policy table fits in memory and can be indexed in int32."""
    windows = Windows(observations, actions, check_memory(memory))
    entries = horizon * windows.count * actions
    check_fits_device(f"A policy table with `memory={memory}`", 8 * entries, "Lower `memory`.")
    if entries * observations >= 2**31:
        raise InputError(
            f"`memory={memory}` gives {entries * observations:,} combinations of step, window, "
            "action and next observation; the limit is 2^31. Lower `memory`."
        )
    return windows


def windows_of_table(count: int, observations: int, actions: int) -> Windows:
    """The windows that a table with `count` rows per step is indexed by."""
    for memory in range(count.bit_length() + 1):
        windows = Windows(observations, actions, memory)
        if windows.count == count:
            return windows
    raise InputError(
        f"A table of {count} windows fits no memory length with {observations} observations and "
        f"{actions} actions; it needs ({observations}*{actions})**M * {observations}."
    )


def at_next_window(values: Float[Array, "W ..."], windows: Windows) -> Float[Array, "W A O ..."]:
    """`values` at the window that each (window, action, next observation) leads to.

    For values of a past and a future, the next future takes the next observation's place.
    """
    # The next past is the pair's index modulo the number of pasts: a tiling, not a gather.
    by_past = values.reshape(1, windows.pasts, len(values) // windows.pasts, *values.shape[1:])
    repeats = windows.observations * windows.actions
    tiled = jnp.broadcast_to(by_past, (repeats, *by_past.shape[1:]))
    return tiled.reshape(windows.count, windows.actions, *by_past.shape[2:])

"""Reducing samples to counts and sums per (window, action, next observation)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import sum_by_cell
from jaxpoac.core.trajectories import Samples
from jaxpoac.memory.windows import Windows


class Tallies(NamedTuple):
    count: Int[Array, "H W A O"]  # type: ignore[assignment]
    reward: Float[Array, "H W A O"]
    reward_squared: Float[Array, "H W A"]


def count_arrivals(
    samples: Samples, counted: Bool[Array, "H m"], windows: Windows
) -> Int[Array, "H W A O"]:
    shape = (windows.count, windows.actions, windows.observations)
    return sum_by_cell(counted.astype(jnp.int32), _arrival_cell(samples, windows), shape)


def tally(samples: Samples, counted: Bool[Array, "H m"], windows: Windows) -> Tallies:
    count, cell = count_arrivals(samples, counted, windows), _arrival_cell(samples, windows)
    reward = jnp.where(counted, samples.reward, 0)
    return Tallies(
        count,
        sum_by_cell(reward, cell, count.shape[1:]),
        sum_by_cell(reward**2, cell // windows.observations, count.shape[1:3]),
    )


def _arrival_cell(samples: Samples, windows: Windows) -> Int[Array, "H m"]:
    pair = samples.window * windows.actions + samples.action
    return pair * windows.observations + samples.next_window % windows.observations


def empty_tallies(windows: Windows, horizon: int) -> Tallies:
    shape = (horizon, windows.count, windows.actions, windows.observations)
    return Tallies(
        jnp.zeros(shape, jnp.int32),
        jnp.zeros(shape, jnp.float32),
        jnp.zeros(shape[:3], jnp.float32),
    )

"""K-step futures: K observations and the actions between, numbered like a window.

A critic's input is a past and a future, `z * F + f`. That is the window of memory M+K-1 which
ends K-1 steps later.
"""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxpoac.core.checks import check_distributions, check_shape, finite_array
from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.memory.windows import Windows

Scripts = Float[np.ndarray, "J steps O A"]
"""A policy for a few steps: draw one of J scripts uniformly, then react to each observation."""


def critic_windows(windows: Windows, future: int) -> Windows:
    """What a critic sees, when the policy sees `windows`."""
    future = check_count("`future`", future, 1, 1000)
    return dataclasses.replace(windows, memory=windows.memory + future - 1)


def check_future_fits(what: str, windows: Windows, future: int, size_bytes: int) -> None:
    check_fits_device(
        f"{what} with `memory={windows.memory}` and `future={future}`",
        size_bytes,
        "Lower `future` or `memory`.",
    )


def future_scripts(
    policy: Float[ArrayLike, "..."] | None, windows: Windows, future: int
) -> Scripts:
    """The future policy, checked and in its most general form. None is uniform."""
    sizes = {"K-1": future - 1, "O": windows.observations, "A": windows.actions}
    if policy is None:
        return np.full((1, *sizes.values()), 1 / windows.actions)
    if future == 1:
        raise InputError("future_policy has no effect with future=1: such a future has no action.")
    table = finite_array("future_policy", policy)
    found = check_shape("future_policy", table, sizes, "A", "O A", "K-1 O A", "J K-1 O A")
    check_distributions("future_policy", table)
    table = table / table.sum(axis=-1, keepdims=True)
    return np.broadcast_to(table, (found.get("J", 1), *sizes.values()))


def action_chances(scripts: Scripts) -> Float[np.ndarray, " F"]:
    """For each future, the chance of its actions given its observations."""
    chances = np.ones((len(scripts), 1))
    for step in scripts.swapaxes(0, 1):
        chances = (chances[:, :, None, None] * step[:, None]).reshape(len(scripts), -1)
    return chances.mean(axis=0).repeat(scripts.shape[2])

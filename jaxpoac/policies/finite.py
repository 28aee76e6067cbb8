"""Finite classes of policies and critics, for the grid search."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.core.checks import check_distributions, check_shape, finite_array
from jaxpoac.core.errors import InputError
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.futures import critic_windows

Members = ArrayLike | Sequence[Callable[[Array, Array], ArrayLike]]
"""A stacked table, or one function of (step, window) per member."""


class FiniteClasses(NamedTuple):
    """Π and G. A critic estimates the return from its step on, discounted to that step."""

    policies: Float[ArrayLike, "P H W A"]
    critics: Float[ArrayLike, "G H W"]


def tabulate_classes(
    policies: Members, critics: Members, windows: Windows, horizon: int, future: int = 1
) -> FiniteClasses:
    """Checked float32 tables. A table without the step axis serves every step."""
    sizes = {"H": horizon, "W": windows.count, "A": windows.actions}
    policy_table = step_table("policies", policies, sizes, "P H W A")
    critic_table = step_table(
        "critics", critics, sizes | {"W": critic_windows(windows, future).count}, "G H W"
    )
    if isinstance(policy_table, np.ndarray):
        check_distributions("policies", policy_table)
    return FiniteClasses(
        jnp.asarray(policy_table, jnp.float32), jnp.asarray(critic_table, jnp.float32)
    )


def tabulate_discriminators(
    members: Members, windows: Windows, horizon: int
) -> Float[Array, "H F C"]:
    """A checked float32 table over the pasts or the windows. Functions take (step, past)."""
    sizes = {"H": horizon, "W": windows.pasts}
    if isinstance(members, Sequence) and members and all(map(callable, members)):
        members = _evaluate("discriminators", members, sizes)
    table = _array("discriminators", members)
    sizes = {"H": horizon, "Z": windows.pasts, "W": windows.count}
    check_shape("discriminators", table, sizes, "F H Z", "F Z", "F H W", "F W")
    table = jnp.asarray(table, jnp.float32).reshape(len(table), -1, table.shape[-1])
    return jnp.broadcast_to(table.swapaxes(0, 1), (horizon, len(table), table.shape[-1]))


def _array(field: str, members: Members) -> Any:
    # Inside a caller's jit or vmap only the shape can be checked.
    return members if isinstance(members, jax.core.Tracer) else finite_array(field, members)


def step_table(
    field: str, members: Members, sizes: dict[str, int], layout: str
) -> np.ndarray | Array:
    """Checked against `layout`. A table without the step axis serves every step."""
    if "W" in sizes and isinstance(members, Sequence) and members and all(map(callable, members)):
        members = _evaluate(field, members, sizes)
    table = _array(field, members)
    check_shape(field, table, sizes, layout, layout.replace("H ", ""))
    if table.ndim < len(layout.split()):
        table = table[:, None].repeat(sizes["H"], axis=1)
    return table


def _evaluate(
    field: str, functions: Sequence[Callable[[Array, Array], ArrayLike]], sizes: dict[str, int]
) -> Array:
    steps, windows = (jnp.arange(sizes[axis], dtype=jnp.int32) for axis in "HW")
    tables = [
        jax.vmap(jax.vmap(function, (None, 0)), (0, None))(steps, windows) for function in functions
    ]
    if len({jnp.shape(table) for table in tables}) > 1:
        raise InputError(f"The functions in {field} return arrays of different shapes.")
    return jnp.stack(tables)

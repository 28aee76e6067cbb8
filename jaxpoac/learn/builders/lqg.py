"""Building a learner for real actions."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.core.checks import check_shape, finite_array
from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.learn.builders.assembly import (
    Schedule,
    assemble,
    check_grid_fits,
    discount_of,
    nonnegative,
    search_name,
)
from jaxpoac.learn.finite.feasible import policy_tile
from jaxpoac.learn.finite.lqg_grid import QuadraticGrid
from jaxpoac.learn.finite.radii import make_radius
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.probes.design import DesignProbe, optimal_design
from jaxpoac.learn.quadratic.search import QuadraticSearch
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.quadratics import as_coefficients


def provable_lqg(
    env: Env,
    schedule: Schedule,
    *,
    memory: int,
    future: int,
    search: str,
    policies: Float[ArrayLike, "P *H A D"] | None,
    critics: Float[ArrayLike, "G *H Y Y"] | None,
    action_scale: Float[ArrayLike, ""],
    truncation: Float[ArrayLike, ""],
    optimism: Float[ArrayLike, ""],
    radius: str | Float[ArrayLike, ""],
) -> Learner:
    """PROVABLE with linear policies and quadratic critics."""
    assert not isinstance(env.actions, int)
    if isinstance(env.observations, int):
        raise InputError("This learner needs real observations and actions, as in an LQG.")
    if len(env.actions) != 1:
        raise InputError(f"Actions must be vectors, not arrays of shape {env.actions}.")
    horizon = horizon_of(env)
    memory, future = check_count("`memory`", memory, 0, 1000), int(future)
    windows, (actions,) = VectorWindows(env.observations, env.actions, memory), env.actions
    action_features = len(optimal_design(actions).inverse_gram)
    discount = discount_of(env)
    action_scale = _above("action_scale", action_scale, 0)
    truncation = _above("truncation", truncation, 1)

    search_name(search, policies, critics, ("linear", "grid"))
    plugged: Any
    if policies is None or critics is None:
        optimism = nonnegative("optimism", optimism)
        plugged = QuadraticSearch(
            discount, optimism, action_scale, truncation, windows, future, horizon
        )
        per_sample = plugged.history * (plugged.history + 1)
    else:
        size = 1 + windows.past_size + future * windows.observation_width
        gains = _table(
            "policies", policies, {"H": horizon, "A": actions, "D": windows.size}, "P H A D"
        )
        forms = _table("critics", critics, {"H": horizon, "Y": size}, "G H Y Y")
        check_grid_fits(len(gains), len(forms))
        # Twice the usual length keeps nearly every action in the design's ball.
        probe = DesignProbe(2 * action_scale, actions, future)
        plugged = QuadraticGrid(
            gains,
            as_coefficients(forms),
            make_radius(radius, schedule.delta),
            discount,
            truncation,
            probe,
            windows,
        )
        per_sample = 3 * horizon * size**2 + policy_tile(len(gains)) * (action_features + 2)
    learner = assemble(env.simulator(), plugged, schedule)
    per_sample += 2 * (horizon + 1) * (horizon + future) * (windows.size + actions)
    check_fits("One round's features", 4 * learner.batch * per_sample, "Lower `batch` or `memory`.")
    return learner


def _above(field: str, number: Float[ArrayLike, ""], least: float) -> Float[Array, ""]:
    if not isinstance(number, jax.core.Tracer) and not least < number < jnp.inf:  # type: ignore[operator]
        raise InputError(f"{field} must be a number above {least}, not {number}.")
    return jnp.asarray(number, jnp.float32)


def _table(field: str, members: ArrayLike, sizes: dict[str, int], layout: str) -> Array:
    """A checked float32 table. One without the step axis serves every step."""
    table: Any = members if isinstance(members, jax.core.Tracer) else finite_array(field, members)
    check_shape(field, table, sizes, layout, layout.replace("H ", ""))
    if table.ndim == 3:
        table = table[:, None].repeat(sizes["H"], axis=1)
    return jnp.asarray(table, jnp.float32)

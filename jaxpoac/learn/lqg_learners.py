"""Building a learner for real actions."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.classes.quadratics import as_coefficients
from jaxpoac.classes.vector_windows import VectorWindows, width
from jaxpoac.envs.base import Env, horizon_of
from jaxpoac.envs.checks import check_shape, finite_array
from jaxpoac.errors import InputError, check_count, check_fits
from jaxpoac.learn.assembly import (
    assemble,
    check_grid_fits,
    checked_delta,
    nonnegative,
    search_name,
)
from jaxpoac.learn.design import DesignProbe, optimal_design
from jaxpoac.learn.feasible import policy_tile
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.lqg_grid import QuadraticGrid
from jaxpoac.learn.lqg_linear import QuadraticSearch
from jaxpoac.learn.radii import make_radius


def provable_lqg(
    env: Env,
    *,
    memory: int = 0,
    future: int = 1,
    steps: int = 1_000_000,
    search: str | None = None,
    policies: Float[ArrayLike, "P *H A D"] | None = None,
    critics: Float[ArrayLike, "G *H Y Y"] | None = None,
    action_scale: Float[ArrayLike, ""] = 1.0,
    truncation: Float[ArrayLike, ""] = 6.0,
    optimism: Float[ArrayLike, ""] = 1.0,
    radius: str | Float[ArrayLike, ""] = "studentized",
    delta: Float[ArrayLike, ""] = 0.05,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = "best",
) -> Learner:
    """PROVABLE with linear policies and quadratic critics. Shared arguments are as in `provable`.

    Args:
        future: How many observations, under the zero action, a critic sees.
        policies: Gains `[P,H,A,D]`, or `[P,A,D]` for every step.
        critics: Forms `[G,H,Y,Y]` or `[G,Y,Y]`, as in `QuadraticClasses`.
        action_scale: The usual length of an action. "grid" sizes its design by it; "linear"
            only starts from it.
        truncation: Samples past this many times their step's usual size are dropped.
        optimism: For "linear": how many standard errors the regressions are moved by.
    """
    if (
        not isinstance(env, Env)
        or isinstance(env.observations, int)
        or isinstance(env.actions, int)
    ):
        raise InputError("This learner needs real observations and actions, as in an LQG.")
    if len(env.actions) != 1:
        raise InputError(f"Actions must be vectors, not arrays of shape {env.actions}.")
    horizon, delta = horizon_of(env), checked_delta(delta)
    memory, future = (
        check_count("--memory", memory, 0, 1000),
        check_count("--future", future, 1, 1000),
    )
    windows, (actions,) = VectorWindows(env.observations, env.actions, memory), env.actions
    action_features = len(optimal_design(actions).inverse_gram)
    discount = jnp.asarray(env.discount, jnp.float32)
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
        size = 1 + windows.past_size + future * width(env.observations)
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
            make_radius(radius, delta),
            discount,
            truncation,
            probe,
            windows,
        )
        per_sample = 3 * horizon * size**2 + policy_tile(len(gains)) * (action_features + 2)
    learner = assemble(env.simulator(), plugged, steps, delta, batch, rounds, output)
    per_sample += 2 * (horizon + 1) * (horizon + future) * (windows.size + actions)
    check_fits("One round's features", 4 * learner.batch * per_sample, "Lower --batch or --memory.")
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

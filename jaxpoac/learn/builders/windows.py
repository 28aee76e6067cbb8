"""Building PROVABLE on discrete windows, with the uniform probe or none."""

import jax.numpy as jnp
from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env
from jaxpoac.learn.builders.assembly import (
    Schedule,
    assemble,
    check_chain_fits,
    check_grid_fits,
    discount_of,
    nonnegative,
    simulator_and_windows,
)
from jaxpoac.learn.finite.chain import ChainSearch
from jaxpoac.learn.finite.grid import GridSearch
from jaxpoac.learn.finite.radii import make_radius
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.tabular.linear import LinearSearch
from jaxpoac.policies.finite import Members, tabulate_classes


def provable_on_windows(
    env: Env,
    schedule: Schedule,
    *,
    memory: int,
    search: str,
    policies: Members | None,
    critics: Members | None,
    optimism: Float[ArrayLike, ""],
    radius: str | Float[ArrayLike, ""],
) -> Learner:
    env, windows = simulator_and_windows(env, memory)
    if policies is None or critics is None:
        optimism = nonnegative("optimism", optimism)
        linear = LinearSearch(discount_of(env), optimism, windows, env.horizon)
        return assemble(env, linear, schedule)

    policies, critics = map(jnp.asarray, tabulate_classes(policies, critics, windows, env.horizon))
    parts = policies, critics, make_radius(radius, schedule.delta), discount_of(env), windows
    if search == "grid":
        check_grid_fits(len(policies), len(critics))
        return assemble(env, GridSearch(*parts), schedule)
    check_chain_fits(len(policies), len(critics), env.horizon)
    return assemble(env, ChainSearch(*parts), schedule)

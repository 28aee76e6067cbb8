"""Building PROVABLE with K-step futures or a user's probe, and DISPROVABLE."""

import jax.numpy as jnp
from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.learn.builders.assembly import (
    Schedule,
    assemble,
    check_grid_fits,
    check_settings_apply,
    choice,
    discount_of,
    given_names,
    make_schedule,
    nonnegative,
    search_name,
    simulator_and_windows,
)
from jaxpoac.learn.discriminators import Discriminators
from jaxpoac.learn.finite.probed_grid import ProbedGridSearch
from jaxpoac.learn.finite.radii import Radius, make_radius
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.probes.scripted import ScriptedProbe, importance_weights, make_probe
from jaxpoac.learn.search import Search
from jaxpoac.learn.tabular.probed_linear import DecodableSearch, FutureLinearSearch
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.finite import Members, tabulate_classes, tabulate_discriminators
from jaxpoac.policies.futures import (
    Scripts,
    action_chances,
    check_future_fits,
    critic_windows,
    future_scripts,
)

_SEARCHES = ("linear", "grid")
TABULAR_DISCRIMINATORS = ("past", "window")


def provable_with_futures(
    env: Env,
    schedule: Schedule,
    *,
    memory: int,
    future: int,
    search: str,
    policies: Members | None,
    critics: Members | None,
    future_policy: Float[ArrayLike, "... A"] | None,
    estimation_policy: Float[ArrayLike, "*W A"] | None,
    optimism: Float[ArrayLike, ""],
    radius: str | Float[ArrayLike, ""],
) -> Learner:
    """PROVABLE with an explicit probe at every step."""
    env, windows = simulator_and_windows(env, memory)
    scripts = _checked_scripts(future_policy, windows, future, env.horizon)
    probe = make_probe(estimation_policy, scripts, windows, env.horizon)
    found: Search
    if search == "grid":
        found = _grid(
            env, windows, probe, scripts, policies, critics, make_radius(radius, schedule.delta)
        )
    else:
        chances = jnp.asarray(action_chances(scripts), jnp.float32)
        cells = env.horizon * windows.count * windows.actions
        check_future_fits("The linear search", windows, future, 32 * cells * len(chances) ** 2)
        discount = discount_of(env)
        optimism = nonnegative("optimism", optimism)
        found = FutureLinearSearch(discount, optimism, probe, chances, windows)
    return assemble(env, found, schedule)


def disprovable(
    env: Env,
    *,
    memory: int = 0,
    future: int = 1,
    steps: int = 1_000_000,
    search: str | None = None,
    policies: Members | None = None,
    critics: Members | None = None,
    discriminators: str | Members | None = None,
    span: bool = False,
    future_policy: Float[ArrayLike, "... A"] | None = None,
    estimation_policy: Float[ArrayLike, "*W A"] | None = None,
    optimism: Float[ArrayLike, ""] = 1.0,
    radius: str | Float[ArrayLike, ""] = "studentized",
    delta: Float[ArrayLike, ""] = 0.05,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = "best",
) -> Learner:
    """DISPROVABLE: optimism over the pairs whose residual no discriminator can predict.

    To probe a step, the estimation policy acts there and at the `memory` steps before it. Other
    arguments are as in `provable`.

    Args:
        search: "grid", the default when classes are given, considers `policies` × `critics`.
            "linear" considers every policy, critic and discriminator of the window.
        discriminators: "past", the default for "grid", is every function of the last `memory`
            observation-action pairs. "window" also sees the current observation, which is sound
            only if the window reveals the state. A finite class is `[F,H,C]` or `[F,C]`, where C
            counts the pasts or the windows, or functions `(step, past) -> value`.
        span: Use all linear combinations of a finite class.
        radius: A number bounds the root of twice the loss, in the units of the rewards.
    """
    given = given_names(disprovable, dict(locals()))
    env, windows = simulator_and_windows(env, memory)
    schedule = make_schedule(steps, delta, batch, rounds, output)
    scripts = _checked_scripts(future_policy, windows, future, env.horizon)
    search = search_name(search, policies, critics, _SEARCHES)
    check_settings_apply(search, given)
    tabular = search == "linear"
    if discriminators is None:
        discriminators = "window" if tabular else "past"
    family = _discriminators(discriminators, span, windows, env.horizon)
    of_windows = family.cells > windows.pasts or windows.observations == 1
    if tabular and (future > 1 or family.table is not None or not of_windows):
        raise InputError(
            "Without candidates, DISPROVABLE takes every discriminator of the window, and "
            "`future=1`. Use `search='grid'`, or PROVABLE, whose linear search already tests every "
            "function of the past."
        )
    if future > 1 and family.cells > windows.pasts:
        raise InputError(
            "Discriminators of the window need a decodable model, and that needs no future. Use "
            "`future=1`, or discriminators of the past."
        )
    probe = make_probe(estimation_policy, scripts, windows, env.horizon, windows.memory, tabular)
    found: Search
    if tabular:
        discount = discount_of(env)
        bonus = nonnegative("optimism", optimism)
        found = DecodableSearch(discount, bonus, windows, env.horizon, probe)
    else:
        rule = make_radius(radius, schedule.delta)
        found = _grid(env, windows, probe, scripts, policies, critics, rule, family)
    return assemble(env, found, schedule)


def _checked_scripts(
    future_policy: Float[ArrayLike, "... A"] | None, windows: Windows, future: int, horizon: int
) -> Scripts:
    cells = horizon * critic_windows(windows, future).count * windows.actions * windows.observations
    check_future_fits("The counts of outcomes", windows, future, 12 * cells)
    return future_scripts(future_policy, windows, int(future))


def _discriminators(
    members: str | Members, span: bool, windows: Windows, horizon: int
) -> Discriminators:
    if isinstance(members, str):
        of_past = choice("discriminators", members, TABULAR_DISCRIMINATORS) == "past"
        return Discriminators(None, windows.pasts if of_past else windows.count)
    table = tabulate_discriminators(members, windows, horizon)
    if span:
        count = table.shape[1]
        check_fits(f"The span of {count:,} discriminators", 16 * count**2, "Use fewer.")
    return Discriminators(table, table.shape[-1], bool(span))


def _grid(
    env: Env,
    windows: Windows,
    probe: ScriptedProbe,
    scripts: Scripts,
    policies: Members | None,
    critics: Members | None,
    radius: Radius,
    family: Discriminators | None = None,
) -> ProbedGridSearch:
    assert policies is not None and critics is not None
    classes = tabulate_classes(policies, critics, windows, env.horizon, probe.future)
    check_grid_fits(jnp.shape(classes.policies)[0], jnp.shape(classes.critics)[0])
    return ProbedGridSearch(
        jnp.asarray(classes.policies),
        jnp.asarray(classes.critics),
        radius,
        discount_of(env),
        windows,
        probe,
        importance_weights(probe, scripts),
        family,
    )

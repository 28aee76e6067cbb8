"""The public builders, and which search each combination of their arguments gets."""

import inspect
from collections.abc import Callable
from typing import Any

from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.learn.builders.assembly import (
    SEARCHES,
    assemble,
    check_env,
    check_settings_apply,
    discount_of,
    given_names,
    make_schedule,
    nonnegative,
    search_name,
    simulator_and_windows,
)
from jaxpoac.learn.builders.lqg import provable_lqg
from jaxpoac.learn.builders.probed import disprovable, provable_with_futures
from jaxpoac.learn.builders.windows import provable_on_windows
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.tabular.ucbvi import UCBVI

__all__ = ["SEARCHES", "disprovable", "provable", "ucbvi"]
_FOR_EVERY_BUILDER = {"env", "search", "steps", "delta", "batch", "rounds", "output"}


def provable(
    env: Env,
    *,
    memory: int = 0,
    future: int = 1,
    steps: int = 1_000_000,
    search: str | None = None,
    policies: Any = None,
    critics: Any = None,
    optimism: Float[ArrayLike, ""] = 1.0,
    radius: str | Float[ArrayLike, ""] = "studentized",
    delta: Float[ArrayLike, ""] = 0.05,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = "best",
    future_policy: Float[ArrayLike, "... A"] | None = None,
    estimation_policy: Float[ArrayLike, "*W A"] | None = None,
    actor: Any = None,
    optimizer: Any = None,
    features: Any = None,
    width: int | None = None,
    action_scale: Float[ArrayLike, ""] = 1.0,
    truncation: Float[ArrayLike, ""] = 6.0,
) -> Learner:
    """PROVABLE: optimism over the critics that the data has not ruled out.

    Args:
        env: The learner only resets and steps it.
        memory: How many past observation-action pairs the policy sees.
        future: How many observations, from the current one on, the critics see.
        steps: A cap on environment steps, those that choose the returned policy included.
        search: "linear" considers every critic. "grid", the default when classes are given,
            considers `policies` × `critics`. "chain" mixes their members freely across steps.
        policies: `[P,H,W,A]`, `[P,W,A]`, functions `(step, window) -> probabilities`, or a
            `Population`. For real actions, gains `[P,H,A,D]` or `[P,A,D]`.
        critics: `[G,H,W]`, `[G,W]`, functions `(step, window) -> value`, or a `Population`. For
            real actions, quadratic forms `[G,H,Y,Y]` or `[G,Y,Y]`.
        optimism: For "linear": the weight of the exploration bonus.
        radius: For finite classes: "studentized", "bernstein", "theorem", or a fixed bound on
            the size of the Bellman error.
        delta: The chance allowed of losing the true pair, and of the interval missing.
        batch: Episodes per round, or per probed step and round. Follows from `steps`.
        rounds: All rounds, the final race included. Follows from `steps`.
        output: "best" returns the race's winner; "mixture" the uniform mixture of the policies
            played, as in the paper.
        future_policy: What acts during a future: `[A]`, `[O,A]`, `[K-1,O,A]`, or `[J,K-1,O,A]`
            for a uniform mixture of J such policies. Uniform by default.
        estimation_policy: What acts at the probed step: `[A]` or `[W,A]`. Uniform by default.
        actor: A Flax Linen module from one standardised window to a logit per action.
        optimizer: The actor's Optax optimiser; Adam by default.
        features: What critics are linear in: a function of a window, or a Linen module and its
            frozen variables as a pair. By default the window, and its distances from 16 planes.
        width: How many varying coordinates of the features a step keeps apart. Any more are
            mixed in at random.
        action_scale: For real actions: their usual length. "grid" sizes its design by it;
            "linear" only starts from it.
        truncation: For real actions: samples past this many times the usual size are dropped.
    """
    arguments = dict(locals())
    given = given_names(provable, arguments)
    check_env(env)
    check_count("`future`", future, 1, 1000)
    arguments["search"] = search_name(search, policies, critics, SEARCHES)
    build, kind = _builder(env, arguments, given)
    # A builder's signature lists what applies to it.
    accepted = inspect.signature(build).parameters.keys() - {"env", "schedule"}
    if misplaced := sorted(given - accepted - _FOR_EVERY_BUILDER):
        raise InputError(f"{misplaced[0]} does not apply to {kind}. Leave it out.")
    check_settings_apply(arguments["search"], given)
    schedule = make_schedule(steps, delta, batch, rounds, output)
    return build(env, schedule, **{name: arguments[name] for name in accepted})


def ucbvi(
    env: Env,
    *,
    memory: int = 0,
    steps: int = 1_000_000,
    bonus: Float[ArrayLike, ""] = 1.0,
    delta: Float[ArrayLike, ""] = 0.05,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = "best",
) -> Learner:
    """The baseline that takes windows for states. Shared arguments are as in `provable`.

    A cell tried n times earns `bonus / sqrt(n)`, in units of the range of the rewards seen.
    """
    env, windows = simulator_and_windows(env, memory)
    search = UCBVI(discount_of(env), nonnegative("bonus", bonus), windows, env.horizon)
    return assemble(env, search, make_schedule(steps, delta, batch, rounds, output))


def _builder(
    env: Env, arguments: dict[str, Any], given: set[str]
) -> tuple[Callable[..., Learner], str]:
    """The builder that fits, and what a message should call it. Tabulates any populations."""
    search = arguments["search"]
    if not isinstance(env.actions, int):
        return provable_lqg, "real actions"
    discrete = isinstance(env.observations, int)
    wants_features = given & {"actor", "optimizer", "features", "width"}
    # A Population is told by its module, so that table users never load Flax.
    populations = [name for name in ("policies", "critics") if hasattr(arguments[name], "module")]
    if not discrete or wants_features or populations:
        from jaxpoac.learn.builders import neural

        if search == "linear":
            return neural.provable_features, "a Flax actor's search"
        if not discrete:
            if search == "chain":
                raise InputError(
                    "`search='chain'` needs discrete observations. Use linear or grid."
                )
            return neural.provable_populations, "a grid over vector observations"
        for name in populations:
            arguments[name] = neural.tabulated(name, arguments[name], env, arguments["memory"])
    if search == "chain":
        if "future" in given:
            raise InputError("`search='chain'` needs `future=1`. For more, use linear or grid.")
        return provable_on_windows, "`search='chain'`"
    if given & {"future", "future_policy", "estimation_policy"}:
        return provable_with_futures, "discrete windows with futures"
    return provable_on_windows, "discrete windows"

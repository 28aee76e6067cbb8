"""Building a learner from an environment and a few settings."""

import jax.numpy as jnp
from jaxtyping import ArrayLike, Float

from jaxpoac.classes.finite import Members, tabulate_classes
from jaxpoac.envs.base import Env
from jaxpoac.errors import InputError, check_fits
from jaxpoac.learn.assembly import (
    assemble,
    checked_delta,
    choice,
    nonnegative,
    simulator_and_windows,
)
from jaxpoac.learn.feasible import mask_bytes
from jaxpoac.learn.grid import GridSearch
from jaxpoac.learn.linear import LinearSearch
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.radii import make_radius
from jaxpoac.learn.ucbvi import UCBVI

SEARCHES = ("linear", "grid")


def provable(
    env: Env,
    *,
    memory: int = 0,
    steps: int = 1_000_000,
    search: str | None = None,
    policies: Members | None = None,
    critics: Members | None = None,
    optimism: Float[ArrayLike, ""] = 1.0,
    radius: str | Float[ArrayLike, ""] = "studentized",
    delta: Float[ArrayLike, ""] = 0.05,
    batch: int | None = None,
    rounds: int | None = None,
    output: str = "best",
) -> Learner:
    """PROVABLE: optimism over the critics that the data has not ruled out.

    Args:
        env: The learner only resets and steps it.
        memory: How many past observation-action pairs the policy sees.
        steps: A cap on environment steps, those that choose the returned policy included.
        search: "linear" considers every critic. "grid", the default when classes are given,
            considers `policies` × `critics`.
        policies: `[P,H,W,A]`, `[P,W,A]`, or functions `(step, window) -> probabilities`.
        critics: `[G,H,W]`, `[G,W]`, or functions `(step, window) -> value`.
        optimism: For "linear": the weight of the exploration bonus, in units of the range of
            the rewards seen.
        radius: For "grid": "studentized", "bernstein", "theorem", or a fixed bound on the size
            of the Bellman error.
        delta: The chance allowed of losing the true pair, and of the interval missing.
        batch: Episodes per round, and for "grid" per probed step. Follows from `steps`.
        rounds: All rounds, the final race included. Follows from `steps`.
        output: "best" returns the race's winner; "mixture" the uniform mixture of the policies
            played, as in the paper.
    """
    env, windows = simulator_and_windows(env, memory)
    delta = checked_delta(delta)
    has_classes = policies is not None or critics is not None
    search = choice("search", search or ("grid" if has_classes else "linear"), SEARCHES)
    discount = jnp.asarray(env.discount, jnp.float32)
    if search == "linear":
        if has_classes:
            raise InputError('search="linear" takes no policies or critics; use search="grid".')
        linear = LinearSearch(discount, nonnegative("optimism", optimism), windows, env.horizon)
        return assemble(env, linear, steps, delta, batch, rounds, output)
    if policies is None or critics is None:
        raise InputError(
            'search="grid" needs both policies and critics. '
            "jaxpoac.exact.classes_from_models builds them from candidate models."
        )
    classes = tabulate_classes(policies, critics, windows, env.horizon)
    sizes = len(classes.policies), len(classes.critics)
    check_fits(
        "A grid of {:,} policies and {:,} critics".format(*sizes),
        3 * mask_bytes(*sizes),
        "Use fewer policies or critics.",
    )
    grid = GridSearch(*classes, make_radius(radius, delta), discount, windows)
    return assemble(env, grid, steps, delta, batch, rounds, output)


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
    discount = jnp.asarray(env.discount, jnp.float32)
    search = UCBVI(discount, nonnegative("bonus", bonus), windows, env.horizon)
    return assemble(env, search, steps, checked_delta(delta), batch, rounds, output)

"""Building a learner from an environment and a few settings."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.classes.finite import Members, tabulate_classes
from jaxpoac.classes.windows import Windows, make_windows
from jaxpoac.envs.base import Env, horizon_of
from jaxpoac.errors import InputError, check_fits, unknown_name
from jaxpoac.learn.budget import divide_budget
from jaxpoac.learn.feasible import mask_bytes
from jaxpoac.learn.grid import GridSearch
from jaxpoac.learn.linear import LinearSearch
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.radii import make_radius
from jaxpoac.learn.search import Search
from jaxpoac.learn.ucbvi import UCBVI

SEARCHES = ("linear", "grid")
OUTPUTS = ("best", "mixture")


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
    env, windows = _simulator_and_windows(env, memory)
    delta = _checked_delta(delta)
    has_classes = policies is not None or critics is not None
    search = _choice("search", search or ("grid" if has_classes else "linear"), SEARCHES)
    discount = jnp.asarray(env.discount, jnp.float32)
    if search == "linear":
        if has_classes:
            raise InputError('search="linear" takes no policies or critics; use search="grid".')
        linear = LinearSearch(discount, _nonnegative("optimism", optimism), windows, env.horizon)
        return _learner(env, linear, steps, delta, batch, rounds, output)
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
    return _learner(env, grid, steps, delta, batch, rounds, output)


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
    env, windows = _simulator_and_windows(env, memory)
    discount = jnp.asarray(env.discount, jnp.float32)
    search = UCBVI(discount, _nonnegative("bonus", bonus), windows, env.horizon)
    return _learner(env, search, steps, _checked_delta(delta), batch, rounds, output)


def _learner(
    env: Env,
    search: Search,
    steps: int,
    delta: Float[Array, ""],
    batch: int | None,
    rounds: int | None,
    output: str,
) -> Learner:
    mixture = _choice("output", output, OUTPUTS) == "mixture"
    budget = divide_budget(search, env.horizon, steps, batch, rounds, race=not mixture)
    strata = search.probe.strata(env.horizon)
    stepped = budget.batch * len(strata.length) * int(strata.length.max())
    check_fits("One round's episodes", 48 * stepped, "Lower --batch or --horizon.")
    learner = Learner(env, search, delta, budget, mixture)
    state = jax.eval_shape(learner.init, jax.ShapeDtypeStruct((2,), jnp.uint32))
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    check_fits("The learner's statistics", 3 * size, "Lower --memory or --horizon.")
    return learner


def _simulator_and_windows(env: Env, memory: int) -> tuple[Env, Windows]:
    if not isinstance(env, Env):
        raise InputError(f"env must come from jaxpoac.load or jaxpoac.make_env, not be {env!r}.")
    observations, actions = env.observations, env.actions
    if not isinstance(observations, int) or not isinstance(actions, int):
        raise InputError("This learner needs discrete observations and actions.")
    return env.simulator(), make_windows(observations, actions, memory, horizon_of(env))


def _checked_delta(delta: Float[ArrayLike, ""]) -> Float[Array, ""]:
    if not isinstance(delta, jax.core.Tracer) and not 0 < delta < 1:  # type: ignore[operator]
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta}.")
    return jnp.asarray(delta, jnp.float32)


def _nonnegative(field: str, number: Float[ArrayLike, ""]) -> Float[Array, ""]:
    if not isinstance(number, jax.core.Tracer) and not 0 <= number < jnp.inf:  # type: ignore[operator]
        raise InputError(f"{field} must be a number from 0 up, not {number}.")
    return jnp.asarray(number, jnp.float32)


def _choice(field: str, given: str, known: tuple[str, ...]) -> str:
    name = str(given).strip().lower()
    if name not in known:
        raise unknown_name(field, name, known)
    return name

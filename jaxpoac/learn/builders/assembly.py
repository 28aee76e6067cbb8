"""Checks and assembly that every way of building a learner shares."""

import inspect
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_fits, unknown_name
from jaxpoac.learn.budget import Budget, divide_budget
from jaxpoac.learn.finite.feasible import mask_bytes
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.search import Search
from jaxpoac.memory.windows import Windows, make_windows

SEARCHES = ("linear", "grid", "chain")
OUTPUTS = ("best", "mixture")


class Schedule(NamedTuple):
    """The settings that every learner takes, as `provable` describes them."""

    steps: int
    delta: Float[Array, ""]
    batch: int | None
    rounds: int | None
    mixture: bool

    def budget(self, search: Search, horizon: int) -> Budget:
        return divide_budget(search, horizon, self.steps, self.batch, self.rounds, not self.mixture)


def make_schedule(
    steps: int, delta: Float[ArrayLike, ""], batch: int | None, rounds: int | None, output: str
) -> Schedule:
    if not isinstance(delta, jax.core.Tracer) and not 0 < delta < 1:  # type: ignore[operator]
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta}.")
    mixture = choice("output", output, OUTPUTS) == "mixture"
    return Schedule(steps, jnp.asarray(delta, jnp.float32), batch, rounds, mixture)


def assemble(env: Env, search: Search, schedule: Schedule) -> Learner:
    budget = schedule.budget(search, env.horizon)
    strata = search.probe.strata(env.horizon)
    stepped = budget.batch * len(strata.length) * int(strata.length.max())
    check_fits("One round's episodes", 48 * stepped, "Lower `batch` or `horizon`.")
    learner = Learner(env, search, schedule.delta, budget, schedule.mixture)
    state = jax.eval_shape(learner.init, jax.ShapeDtypeStruct((2,), jnp.uint32))
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    check_fits("The learner's statistics", 3 * size, "Lower `memory` or `horizon`.")
    return learner


def check_env(env: object) -> None:
    if not isinstance(env, Env):
        raise InputError(f"env must come from jaxpoac.load or jaxpoac.make_env, not be {env!r}.")


def search_name(
    search: str | None, policies: object, critics: object, known: tuple[str, ...]
) -> str:
    """The search asked for or implied, once the classes are known to suit it."""
    given = (policies is not None) + (critics is not None)
    search = choice("search", search or ("grid" if given else "linear"), SEARCHES)
    if search not in known:
        raise InputError(
            f"`search='{search}'` does not fit here. Use `search` {' or '.join(known)}."
        )
    if search == "linear" and given:
        raise InputError('search="linear" takes no policies or critics; use search="grid".')
    if search != "linear" and given < 2:
        raise InputError(
            f'search="{search}" needs both policies and critics. '
            "jaxpoac.exact.classes_from_models builds them from candidate models."
        )
    return search


def given_names(function: Callable[..., Any], arguments: dict[str, Any]) -> set[str]:
    """The arguments that differ from the function's defaults."""

    def same(value: object, default: object) -> bool:
        return value is default or (isinstance(value, str | numbers.Real) and value == default)

    options = inspect.signature(function).parameters
    return {name for name, value in arguments.items() if not same(value, options[name].default)}


def check_settings_apply(search: str, given: set[str]) -> None:
    if (idle := "radius" if search == "linear" else "optimism") in given:
        raise InputError(f"{idle} does not apply to `search='{search}'`. Leave it out.")


def check_grid_fits(
    policies: int,
    critics: int,
    other_bytes: float = 0,
    remedy: str = "Use fewer policies or critics.",
) -> None:
    size = 3 * mask_bytes(policies, critics) + other_bytes
    check_fits(f"A grid of {policies:,} policies and {critics:,} critics", size, remedy)


def check_chain_fits(
    policies: int,
    critics: int,
    horizon: int,
    remedy: str = "Use fewer critics: the size grows with the square of their number.",
) -> None:
    size = 3 * horizon * mask_bytes(policies, critics**2)
    check_fits(f"A chain of {policies:,} policies and {critics:,} critics per step", size, remedy)


def simulator_and_windows(env: Env, memory: int) -> tuple[Env, Windows]:
    check_env(env)
    observations, actions = env.observations, env.actions
    if not isinstance(observations, int) or not isinstance(actions, int):
        raise InputError(
            "This method needs discrete observations and actions. Use `method='provable'`."
        )
    return env.simulator(), make_windows(observations, actions, memory, horizon_of(env))


def discount_of(env: Env) -> Float[Array, ""]:
    return jnp.asarray(env.discount, jnp.float32)


def nonnegative(field: str, number: Float[ArrayLike, ""]) -> Float[Array, ""]:
    if not isinstance(number, jax.core.Tracer) and not 0 <= number < jnp.inf:  # type: ignore[operator]
        raise InputError(f"{field} must be a number from 0 up, not {number}.")
    return jnp.asarray(number, jnp.float32)


def choice(field: str, given: str, known: tuple[str, ...]) -> str:
    name = str(given).strip().lower()
    if name not in known:
        raise unknown_name(field, name, known)
    return name

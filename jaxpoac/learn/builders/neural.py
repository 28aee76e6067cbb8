"""Building the learners whose policies are Flax modules."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import optax
from jaxtyping import ArrayLike, Float

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.learn.builders.assembly import (
    Schedule,
    assemble,
    check_grid_fits,
    discount_of,
    nonnegative,
)
from jaxpoac.learn.finite.population_grid import PopulationGrid
from jaxpoac.learn.finite.radii import make_radius
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.neural.search import FeatureSearch, Shapes
from jaxpoac.learn.neural.slots import HINGES
from jaxpoac.learn.neural.starts import STARTS
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.actors import (
    DefaultActor,
    Variables,
    check_module,
    output_shape,
    variable_shapes,
)
from jaxpoac.policies.populations import Population, checked_population, population_table

Features = Callable[[jax.Array], ArrayLike] | tuple[nn.Module, Variables]
"""A function of one window, or a Linen module with its frozen variables."""

# One instance, so that learners with the default share their compilations.
_ADAM = optax.adam(0.02)


def provable_features(
    env: Env,
    schedule: Schedule,
    *,
    memory: int,
    actor: nn.Module | None,
    optimizer: optax.GradientTransformation | None,
    features: Features | None,
    width: int | None,
    optimism: Float[ArrayLike, ""],
) -> Learner:
    """The linear search with a Flax actor."""
    env, windows, actions = _simulator_and_windows(env, memory)
    horizon = env.horizon
    function, size = _checked_features(features, windows.size)
    narrow = max(64, 1024 // horizon) if width is None else check_count("width", width)
    slots = size if function is not None and width is None else min(size, narrow)
    inputs = min(windows.size, narrow) if actor is None else windows.size
    actor = DefaultActor(actions) if actor is None else actor
    check_module("actor", actor, inputs, (actions,))
    if "params" not in variable_shapes(actor, inputs):
        raise InputError(f"actor ({type(actor).__name__}) has no parameters to train.")
    if not isinstance(optimizer, optax.GradientTransformation | None):
        raise InputError(f"optimizer must be like optax.adam(0.01), not {optimizer!r}.")
    search = FeatureSearch(
        function,
        discount_of(env),
        nonnegative("optimism", optimism),
        actor,
        optimizer or _ADAM,
        windows,
        Shapes(horizon, actions, inputs, size, slots),
    )

    # The search keeps every probed step, so the budget fixes the shape of its state.
    budget = schedule.budget(search, horizon)
    kept = budget.learning_rounds * budget.batch * (8 * (slots + HINGES) + 3 * inputs + 8 * STARTS)
    stepped = 3 * (horizon + 1) ** 2 * budget.batch * windows.size
    check_fits(
        "The learner's samples",
        4 * (horizon * (kept + 8 * slots**2) + stepped),
        "Lower `steps` or `memory`, or use fewer features.",
    )
    shapes = search.shapes._replace(groups=budget.learning_rounds, batch=budget.batch)
    search = dataclasses.replace(search, shapes=shapes)
    return assemble(env, search, schedule)


def provable_populations(
    env: Env,
    schedule: Schedule,
    *,
    policies: Population,
    critics: Population,
    memory: int,
    radius: str | Float[ArrayLike, ""],
) -> Learner:
    """The grid search over Flax variables, sample by sample."""
    env, windows, _ = _simulator_and_windows(env, memory)
    horizon = env.horizon
    policies = checked_population("policies", policies, windows, horizon)
    critics = checked_population("critics", critics, windows, horizon)
    discount = discount_of(env)
    search = PopulationGrid(
        policies, critics, make_radius(radius, schedule.delta), discount, windows, horizon
    )
    learner = assemble(env, search, schedule)
    sizes = len(policies), len(critics)
    per_sample = (search.probe.actions + 2) * sizes[0] + 4 * sizes[1] + 3 * horizon * windows.size
    check_grid_fits(*sizes, 4 * horizon * learner.batch * per_sample)
    return learner


def tabulated(field: str, members: Any, env: Env, memory: int) -> Any:
    """With discrete observations: a population as a table, and any other members as they are."""
    if not isinstance(members, Population):
        return members
    env, windows, _ = _simulator_and_windows(env, memory)
    return population_table(field, members, windows, env.horizon)


def _simulator_and_windows(env: Env, memory: int) -> tuple[Env, VectorWindows, int]:
    assert isinstance(env.actions, int)
    horizon_of(env)
    memory = check_count("`memory`", memory, 0, 1000)
    return env.simulator(), VectorWindows(env.observations, env.actions, memory), env.actions


def _checked_features(features: Any, window_size: int) -> tuple[Any, int]:
    """The features as a pytree that gives a flat vector, and that vector's size."""
    if features is None:
        return None, window_size
    partial = jax.tree_util.Partial
    if isinstance(features, tuple) and len(features) == 2 and isinstance(features[0], nn.Module):
        features = partial(features[0].apply, features[1])
    elif isinstance(features, nn.Module) and features.scope is None:
        raise InputError("features is a module without variables. Pass (module, variables).")
    elif not callable(features):
        raise InputError(f"features must be a function or (module, variables), not {features!r}.")
    elif not isinstance(features, partial):
        features = partial(features)
    shape = output_shape("features", lambda window: features(window), window_size)
    if len(shape) != 1 or not shape[0]:
        raise InputError(f"features must return a vector for one window, not shape {shape}.")
    return features, shape[0]

"""Building the learners whose policies are Flax modules."""

import dataclasses

import jax.numpy as jnp
import optax

from jaxpoac.core.checks import nonnegative
from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.env import Env, discount_of
from jaxpoac.core.errors import InputError, check_count, check_memory
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.provable.assembly import assemble, budget_of, check_grid_fits, radius_of
from jaxpoac.learn.provable.features.optimizers import ByStep
from jaxpoac.learn.provable.features.search import FeatureSearch, Shapes
from jaxpoac.learn.provable.features.slots import HINGES
from jaxpoac.learn.provable.features.starts import STARTS
from jaxpoac.learn.provable.finite.grid import GridSearch
from jaxpoac.learn.provable.losses.populations import PopulationLoss
from jaxpoac.learn.provable.options import Options
from jaxpoac.memory.translated import vector_sizes
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.networks import modules
from jaxpoac.networks.actors import DefaultActor
from jaxpoac.networks.modules import checked_optimizer
from jaxpoac.networks.nnx import as_linen, module_name
from jaxpoac.networks.populations import checked_population

# One instance, so that learners with the default share their compilations.
_ADAM = optax.adam(0.02)


def features(env: Env, options: Options) -> Learner:
    windows, horizon = _windows(env, options), env.horizon
    actions, actor, width = windows.action_width, as_linen(options.actor), options.width
    function, size = modules.checked_features(options.features, windows.size)
    narrow = max(64, 1024 // horizon) if width is None else check_count("width", width)
    slots = size if function is not None and width is None else min(size, narrow)
    inputs = min(windows.size, narrow) if actor is None else windows.size
    actor = DefaultActor(actions) if actor is None else actor
    modules.check_module("actor", actor, inputs, (actions,))
    modules.check_stateless("actor", actor, jnp.zeros(inputs, jnp.float32))
    if "params" not in modules.variable_shapes(actor, inputs):
        raise InputError(f"actor ({module_name(actor)}) has no parameters to train.")
    search = FeatureSearch(
        function,
        discount_of(env),
        nonnegative("optimism", options.optimism),
        actor,
        _ADAM if options.optimizer is None else ByStep(checked_optimizer(options.optimizer)),
        windows,
        Shapes(horizon, actions, inputs, size, slots),
        env.can_end,
        env.observation_space.masked,
    )

    # The search keeps every probed step, so the budget fixes the shape of its state.
    budget = budget_of(search, horizon, options)
    kept = budget.learning_rounds * budget.batch * (8 * (slots + HINGES) + 3 * inputs + 8 * STARTS)
    stepped = 3 * (horizon + 1) ** 2 * budget.batch * windows.size
    check_fits_device(
        "The learner's samples",
        4 * (horizon * (kept + 8 * slots**2) + stepped),
        "Lower `steps` or `memory`, or use fewer features.",
    )
    shapes = search.shapes._replace(groups=budget.learning_rounds, batch=budget.batch)
    search = dataclasses.replace(search, shapes=shapes)
    return assemble(env, search, options)


def population_grid(env: Env, options: Options) -> Learner:
    windows, horizon = _windows(env, options), env.horizon
    policies = checked_population("policies", options.policies, windows, horizon)
    critics = checked_population("critics", options.critics, windows, horizon)
    loss = PopulationLoss(policies, critics, radius_of(options), discount_of(env), windows, horizon)
    learner = assemble(env, GridSearch(loss), options)
    sizes = len(policies), len(critics)
    per_sample = (windows.action_width + 2) * sizes[0] + 4 * sizes[1] + 3 * horizon * windows.size
    check_grid_fits(*sizes, 4 * horizon * learner.batch * per_sample)
    return learner


def _windows(env: Env, options: Options) -> VectorWindows:
    memory = check_memory(options.memory)
    return VectorWindows(vector_sizes(env.observation_space), env.actions, memory)

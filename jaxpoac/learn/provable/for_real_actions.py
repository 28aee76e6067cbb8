"""Building a learner for real actions."""

import jax.numpy as jnp

from jaxpoac.core.checks import nonnegative
from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.env import Env, discount_of
from jaxpoac.core.errors import InputError, check_memory
from jaxpoac.core.spaces import Discrete
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.provable.assembly import assemble, check_grid_fits, radius_of
from jaxpoac.learn.provable.finite.grid import GridSearch
from jaxpoac.learn.provable.losses.feasible import policy_tile
from jaxpoac.learn.provable.losses.quadratic import QuadraticLoss
from jaxpoac.learn.provable.options import Options
from jaxpoac.learn.provable.probes.design import DesignProbe, optimal_design
from jaxpoac.learn.provable.quadratic.search import QuadraticSearch
from jaxpoac.learn.search import Search
from jaxpoac.memory.translated import vector_sizes
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.finite import step_table
from jaxpoac.policies.quadratics import as_coefficients


def quadratic(env: Env, options: Options) -> Learner:
    windows = _windows(env, options)
    search = QuadraticSearch(
        discount_of(env),
        nonnegative("optimism", options.optimism),
        nonnegative("action_scale", options.action_scale, above=0),
        nonnegative("truncation", options.truncation, above=1),
        windows,
        int(options.future),
        env.horizon,
    )
    return _assembled(env, search, options, windows, search.history * (search.history + 1))


def quadratic_grid(env: Env, options: Options) -> Learner:
    windows, horizon, future = _windows(env, options), env.horizon, int(options.future)
    actions, size = windows.action_width, 1 + windows.past_size + future * windows.observation_width
    sizes = {"H": horizon, "A": actions, "D": windows.size}
    gains = jnp.float32(step_table("policies", options.policies, sizes, "P H A D"))
    forms = jnp.float32(
        step_table("critics", options.critics, {"H": horizon, "Y": size}, "G H Y Y")
    )
    check_grid_fits(len(gains), len(forms))
    loss = QuadraticLoss(
        gains,
        as_coefficients(forms),
        radius_of(options),
        discount_of(env),
        nonnegative("truncation", options.truncation, above=1),
        # Twice the usual length keeps nearly every action in the design's ball.
        DesignProbe(
            2 * nonnegative("action_scale", options.action_scale, above=0), actions, future
        ),
        windows,
    )
    per_policy = len(optimal_design(actions).inverse_gram) + 2
    per_sample = 3 * horizon * size**2 + policy_tile(len(gains)) * per_policy
    return _assembled(env, GridSearch(loss), options, windows, per_sample)


def _windows(env: Env, options: Options) -> VectorWindows:
    if isinstance(env.observation_space, Discrete):
        raise InputError("This learner needs real observations and actions, as in an LQG.")
    if len(shape := env.action_space.blank().shape) != 1:
        raise InputError(f"Actions must be vectors, not arrays of shape {shape}.")
    optimal_design(*shape)  # refuses too many dimensions
    memory = check_memory(options.memory)
    return VectorWindows(vector_sizes(env.observation_space), env.actions, memory)


def _assembled(
    env: Env, search: Search, options: Options, windows: VectorWindows, per_sample: int
) -> Learner:
    learner, steps = assemble(env, search, options), env.horizon + options.future
    per_sample += 2 * (env.horizon + 1) * steps * (windows.size + windows.action_width)
    check_fits_device(
        "One round's features", 4 * learner.batch * per_sample, "Lower `batch` or `memory`."
    )
    return learner

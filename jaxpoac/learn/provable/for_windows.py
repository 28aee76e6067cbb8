"""Building the learners whose policies are tables over discrete windows."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxpoac.core.checks import nonnegative
from jaxpoac.core.devices import check_fits_device
from jaxpoac.core.env import Env, discount_of
from jaxpoac.core.errors import InputError, check_memory, choice
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.provable import assembly
from jaxpoac.learn.provable.finite.chain import ChainSearch
from jaxpoac.learn.provable.finite.grid import GridSearch
from jaxpoac.learn.provable.losses.discriminators import Discriminators
from jaxpoac.learn.provable.losses.probed import ProbedLoss
from jaxpoac.learn.provable.losses.windows import WindowLoss
from jaxpoac.learn.provable.options import Options
from jaxpoac.learn.provable.probes.scripted import (
    ScriptedProbe,
    estimation_table,
    importance_weights,
    make_probe,
)
from jaxpoac.learn.provable.tabular.future_regression import FutureRegression
from jaxpoac.learn.provable.tabular.link_regression import LinkRegression
from jaxpoac.learn.provable.tabular.pooled_windows import PooledWindows
from jaxpoac.learn.provable.tabular.sketches import sketch_for
from jaxpoac.learn.provable.tabular.ucbvi import UCBVI, DecodableSearch
from jaxpoac.memory.translated import vector_sizes
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.memory.windows import Windows, make_windows
from jaxpoac.networks.populations import Population, population_table
from jaxpoac.policies import futures
from jaxpoac.policies.finite import tabulate_classes, tabulate_discriminators

_MOST_OPERATOR_ENTRIES = 2**24


def outgrown(env: Env, options: Options) -> bool:
    """Whether the observations are a product too large for the link regression's tables.

    Features then do better, because the encoding keeps the product's parts apart.
    """
    if isinstance(vector_sizes(env.observation_space), int):
        return False
    counts: Any = env.observation_space.count, env.action_space.count
    windows = Windows(counts[0], counts[1], check_memory(options.memory))
    entries = env.horizon * windows.count * windows.actions * windows.observations**2
    return entries > _MOST_OPERATOR_ENTRIES


def link_regression(env: Env, options: Options) -> Learner:
    windows = _windows(env, options)
    futures.future_scripts(options.future_policy, windows, 1)
    estimation = jnp.asarray(estimation_table(options.estimation_policy, windows), jnp.float32)
    optimism = nonnegative("optimism", options.optimism)
    traits = env.horizon, env.can_end, env.observation_space.masked
    fields = discount_of(env), optimism, estimation
    if (sketch := sketch_for(windows, env.horizon)) is None:
        return assembly.assemble(env, PooledWindows(*fields, windows, *traits), options)
    search = LinkRegression(*fields, sketch, *traits)
    if options.output == "mixture":
        # Every round counts towards a mixture's value, so none may ignore the rewards.
        search = dataclasses.replace(search, curiosity=0.0)
    if assembly.budget_of(search, env.horizon, options).learning_rounds > search.default_rounds():
        search = dataclasses.replace(search, groups_rounds=True)
    return assembly.assemble(env, search, options)


def future_regression(env: Env, options: Options) -> Learner:
    windows = _windows(env, options)
    probe, scripts = _probe(env, options, windows)
    chances = jnp.asarray(futures.action_chances(scripts), jnp.float32)
    cells = env.horizon * windows.count * windows.actions
    futures.check_future_fits(
        "The regressions", windows, probe.future, 32 * cells * len(chances) ** 2
    )
    optimism = nonnegative("optimism", options.optimism)
    search = FutureRegression(discount_of(env), optimism, probe, chances, windows, env.can_end)
    return assembly.assemble(env, search, options)


def ucbvi(env: Env, options: Options) -> Learner:
    bonus, windows = nonnegative("bonus", options.bonus), _windows(env, options)
    masked = env.observation_space.masked
    search = UCBVI(discount_of(env), bonus, windows, env.horizon, env.can_end, masked=masked)
    return assembly.assemble(env, search, options)


def decodable(env: Env, options: Options) -> Learner:
    windows = _windows(env, options)
    family = _discriminators(options, "window", windows, env.horizon)
    if family.table is not None or family.cells < windows.count:
        raise InputError(
            "Without candidates, DISPROVABLE takes every discriminator of the window. Use "
            "`search='grid'`, or PROVABLE, which already tests every function of the past."
        )
    probe, _ = _probe(env, options, windows, lead=windows.memory, resumes=True)
    bonus = nonnegative("optimism", options.optimism)
    search = DecodableSearch(discount_of(env), bonus, windows, env.horizon, env.can_end, probe)
    return assembly.assemble(env, search, options)


def window_grid(env: Env, options: Options) -> Learner:
    windows = _windows(env, options)
    futures.future_scripts(options.future_policy, windows, 1)
    if np.ptp(estimation_table(options.estimation_policy, windows)) > 0:
        return probed_grid(env, options)
    return _grid(env, WindowLoss(*_loss_fields(env, options, windows)), options)


def probed_grid(env: Env, options: Options, family: Discriminators | None = None) -> Learner:
    windows = _windows(env, options)
    probe, scripts = _probe(env, options, windows, lead=windows.memory if family else 0)
    fields = *_loss_fields(env, options, windows), probe, importance_weights(probe, scripts)
    return _grid(env, ProbedLoss(*fields, family), options)


def discriminator_grid(env: Env, options: Options) -> Learner:
    windows = _windows(env, options)
    family = _discriminators(options, "past", windows, env.horizon)
    if options.future > 1 and family.cells > windows.pasts:
        raise InputError(
            "Discriminators of the window need a decodable model, and that needs no future. Use "
            "`future=1`, or discriminators of the past."
        )
    return probed_grid(env, options, family)


def chain(env: Env, options: Options) -> Learner:
    loss = WindowLoss(*_loss_fields(env, options, _windows(env, options)))
    assembly.check_chain_fits(len(loss.policies), len(loss.critics), env.horizon)
    return assembly.assemble(env, ChainSearch(loss), options)


def _windows(env: Env, options: Options) -> Windows:
    counts: Any = env.observation_space.count, env.action_space.count
    return make_windows(counts[0], counts[1], options.memory, env.horizon)


def _probe(
    env: Env, options: Options, windows: Windows, lead: int = 0, resumes: bool = False
) -> tuple[ScriptedProbe, futures.Scripts]:
    future = int(options.future)
    cells = env.horizon * futures.critic_windows(windows, future).count * windows.actions
    futures.check_future_fits(
        "The counts of outcomes", windows, future, 12 * cells * windows.observations
    )
    scripts = futures.future_scripts(options.future_policy, windows, future)
    estimation = estimation_table(options.estimation_policy, windows)
    return make_probe(estimation, scripts, env.horizon, lead, resumes), scripts


def _loss_fields(
    env: Env, options: Options, windows: Windows
) -> tuple[Any, Any, Any, Any, Windows, bool]:
    def table(field: str, members: Any) -> Any:
        if not isinstance(members, Population):
            return members
        vectors = VectorWindows(*dataclasses.astuple(windows))
        return population_table(field, members, vectors, env.horizon)

    members = table("policies", options.policies), table("critics", options.critics)
    policies, critics = tabulate_classes(*members, windows, env.horizon, int(options.future))
    return policies, critics, assembly.radius_of(options), discount_of(env), windows, env.can_end


def _grid(env: Env, loss: WindowLoss, options: Options) -> Learner:
    assembly.check_grid_fits(len(loss.policies), len(loss.critics))
    return assembly.assemble(env, GridSearch(loss), options)


def _discriminators(options: Options, usual: str, windows: Windows, horizon: int) -> Discriminators:
    members = usual if options.discriminators is None else options.discriminators
    if isinstance(members, str):
        of_past = choice("discriminators", members, ("past", "window")) == "past"
        return Discriminators(None, windows.pasts if of_past else windows.count)
    table = tabulate_discriminators(members, windows, horizon)
    if options.span:
        count = table.shape[1]
        check_fits_device(f"The span of {count:,} discriminators", 16 * count**2, "Use fewer.")
    return Discriminators(table, table.shape[-1], bool(options.span))

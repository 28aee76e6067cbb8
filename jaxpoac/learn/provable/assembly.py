"""Checks and assembly that every way of building a learner shares."""

import jax
import jax.numpy as jnp

from jaxpoac.core.checks import checked_delta
from jaxpoac.core.devices import check_fits_device, check_indexable
from jaxpoac.core.env import Env
from jaxpoac.core.errors import choice
from jaxpoac.core.pytrees import named_leaves, tree_bytes
from jaxpoac.learn.collection.whole_episodes import WholeEpisodes
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.provable.losses.feasible import mask_bytes
from jaxpoac.learn.provable.losses.radii import Radius, make_radius
from jaxpoac.learn.provable.options import Options
from jaxpoac.learn.provable.translated import TranslatedSearch
from jaxpoac.learn.search import Search
from jaxpoac.learn.selection.episode_budget import Budget, divide_budget
from jaxpoac.learn.selection.in_turn import BestInTurn, MixtureOfPlayed
from jaxpoac.memory.translated import TranslatedWindows, is_plain

_OUTPUTS = ("best", "mixture")


def budget_of(search: Search, horizon: int, options: Options) -> Budget:
    evaluates = choice("output", options.output, _OUTPUTS) == "best"
    return divide_budget(search, horizon, options.steps, options.batch, options.rounds, evaluates)


def assemble(env: Env, search: Search, options: Options) -> Learner:
    if not is_plain(*(spaces := (env.observation_space, env.action_space))):
        policy = jax.eval_shape(lambda key: search.policy(search.init(key)), jax.random.key(0))
        search = TranslatedSearch(search, TranslatedWindows(policy.memory, *spaces))
    budget = budget_of(search, env.horizon, options)
    strata = search.probe.strata(env.horizon)
    stepped = budget.batch * len(strata.length) * int(strata.length.max())
    check_fits_device("One round's episodes", 48 * stepped, "Lower `batch` or `horizon`.")
    mixture = choice("output", options.output, _OUTPUTS) == "mixture"
    selection = (MixtureOfPlayed if mixture else BestInTurn)(budget)
    collection = WholeEpisodes(search.probe, budget.batch)
    learner = Learner(env, search, collection, selection, checked_delta(options.delta))
    state = jax.eval_shape(learner.init, jax.ShapeDtypeStruct((2,), jnp.uint32))
    size = tree_bytes(state)
    remedy = "Lower `memory` or `horizon`" if options.memory else "Lower `horizon`"
    check_fits_device("The learner's statistics", 3 * size, f"{remedy}, or use the actor-critic.")
    for name, leaf in named_leaves(state).items():
        check_indexable(f"The learner's table {name}", leaf.size)
    return learner


def check_grid_fits(
    policies: int,
    critics: int,
    other_bytes: float = 0,
    remedy: str = "Use fewer policies or critics.",
) -> None:
    size = 3 * mask_bytes(policies, critics) + other_bytes
    check_fits_device(f"A grid of {policies:,} policies and {critics:,} critics", size, remedy)


def check_chain_fits(
    policies: int,
    critics: int,
    horizon: int,
    remedy: str = "Use fewer critics: the size grows with the square of their number.",
) -> None:
    size = 3 * horizon * mask_bytes(policies, critics**2)
    check_fits_device(
        f"A chain of {policies:,} policies and {critics:,} critics per step", size, remedy
    )


def radius_of(options: Options) -> Radius:
    return make_radius(options.radius, checked_delta(options.delta))

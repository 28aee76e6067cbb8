"""The table from a method, a search and a kind of task to the learner."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxpoac.core.env import Env, check_env, horizon_of
from jaxpoac.core.errors import InputError, check_count, choice
from jaxpoac.core.spaces import MAX_COUNT, Box
from jaxpoac.learn.intervals import limits_of
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.provable import for_real_actions, for_windows
from jaxpoac.learn.provable.options import Options
from jaxpoac.learn.selection.episode_budget import unmeasured
from jaxpoac.learn.selection.in_turn import MixtureOfPlayed

METHODS = ("provable", "disprovable", "ucbvi")
SEARCHES = ("linear", "grid", "chain")
"""The values of `search`. The first stands for whichever search covers every critic."""

# The kinds of task, as refusals call them.
WINDOWS, FUTURES = "discrete windows", "discrete windows with a `future` above 1"
VECTORS, REAL = "vector observations or a Flax actor", "real actions"
_SHARED = "memory steps delta min_reward max_reward batch rounds output"


class Recipe(NamedTuple):
    build: Callable[[Env, Options], Learner]
    own_settings: str
    honours_masks: bool = False

    @property
    def settings(self) -> set[str]:
        return {*_SHARED.split(), *self.own_settings.split()}


def _for_vectors() -> Any:
    from jaxpoac.learn.provable import for_vectors

    return for_vectors


_ALL, _FINITE = "search optimism", "search policies critics radius"
_PROBE, _ACTOR = "future future_policy estimation_policy", "actor optimizer features width"
_DESIGN, _DISCRIMINATORS = "future action_scale truncation", f"{_PROBE} discriminators span"
RECIPES = {
    ("provable", "linear", WINDOWS): Recipe(for_windows.link_regression, f"{_ALL} {_PROBE}", True),
    ("provable", "linear", FUTURES): Recipe(for_windows.future_regression, f"{_ALL} {_PROBE}"),
    ("provable", "linear", VECTORS): Recipe(
        lambda *given: _for_vectors().features(*given), f"{_ALL} {_ACTOR}", True
    ),
    ("provable", "linear", REAL): Recipe(for_real_actions.quadratic, f"{_ALL} {_DESIGN}"),
    ("provable", "grid", WINDOWS): Recipe(for_windows.window_grid, f"{_FINITE} {_PROBE}"),
    ("provable", "grid", FUTURES): Recipe(for_windows.probed_grid, f"{_FINITE} {_PROBE}"),
    ("provable", "grid", VECTORS): Recipe(
        lambda *given: _for_vectors().population_grid(*given), _FINITE
    ),
    ("provable", "grid", REAL): Recipe(for_real_actions.quadratic_grid, f"{_FINITE} {_DESIGN}"),
    ("provable", "chain", WINDOWS): Recipe(for_windows.chain, _FINITE),
    ("disprovable", "linear", WINDOWS): Recipe(for_windows.decodable, f"{_ALL} {_DISCRIMINATORS}"),
    ("disprovable", "grid", WINDOWS): Recipe(
        for_windows.discriminator_grid, f"{_FINITE} {_DISCRIMINATORS}"
    ),
    ("disprovable", "grid", FUTURES): Recipe(
        for_windows.discriminator_grid, f"{_FINITE} {_DISCRIMINATORS}"
    ),
    ("ucbvi", "linear", WINDOWS): Recipe(for_windows.ucbvi, "bonus", True),
}


def recipe_for(method: str, env: Env, options: Options) -> tuple[Recipe, str, str]:
    """The table's entry for these settings, with the search and the kind of task that chose it."""
    check_env(env)
    implied = "grid" if options.changed() & {"policies", "critics"} else "linear"
    search = choice("search", options.search or implied, SEARCHES)
    future = check_count("`future`", options.future, 1, 1000)
    trains_actor = search == "linear" and options.changed() & set(_ACTOR.split())
    if isinstance(env.action_space, Box):
        kind = REAL
    elif env.action_space.count is None:
        raise InputError(
            f"{method.upper()} cannot take actions with a real part in a tuple or dict, or with "
            f"over {MAX_COUNT:,} combinations. Use `method='actor-critic'` or `method='ppo'`."
        )
    elif (
        env.observation_space.count is None
        or trains_actor
        or (
            (method, search, future) == ("provable", "linear", 1)
            and for_windows.outgrown(env, options)
        )
    ):
        kind = VECTORS
    else:
        kind = FUTURES if future > 1 else WINDOWS
    if (method, search, kind) in RECIPES:
        return RECIPES[method, search, kind], search, kind
    if fitting := [name for name in SEARCHES if (method, name, kind) in RECIPES]:
        raise InputError(
            f"`search={search!r}` does not fit {kind}. Use `search` {' or '.join(fitting)}."
        )
    raise InputError(
        f"{method.upper()} needs discrete observations and actions. Use `method='provable'`."
    )


def build_learner(method: str, env: Env, options: Options) -> Learner:
    recipe, search, kind = recipe_for(method, env, options)
    changed = options.changed()
    if env.observation_space.masked and not recipe.honours_masks:
        raise InputError(
            f"`method={method!r}` with `search={search!r}` on {kind} cannot honour an action mask. "
            "Use `method='provable'` with its default `search` and `future`, or `method='ucbvi'`. "
            "A mask in Gymnasium's info is ignored with the option action_mask=False."
        )
    if search != "linear" and not changed >= {"policies", "critics"}:
        raise InputError(
            f"`search={search!r}` needs both policies and critics. "
            "jaxpoac.exact.classes_from_models builds them from candidate models."
        )
    if search == "linear" and changed & {"policies", "critics"}:
        raise InputError("`search='linear'` takes no policies or critics; use `search='grid'`.")
    if idle := sorted(changed - recipe.settings):
        raise InputError(
            f"`{idle[0]}` does not apply to `search={search!r}` on {kind}. Leave it out."
        )
    horizon_of(env)
    limits = limits_of(env, options.min_reward, options.max_reward)
    learner: Any = recipe.build(env.simulator(), options)
    selection = dataclasses.replace(learner.selection, limits=limits)
    return dataclasses.replace(learner, selection=selection)


def warn_of_limits(learner: Learner, options: Options) -> None:
    """Apart from building, so that a learner which is then set aside says nothing."""
    log = logging.getLogger("jaxpoac")
    measures = not isinstance(learner.selection, MixtureOfPlayed) and options.rounds is None
    if measures and not learner.budget.halving.rounds:
        log.warning(unmeasured(learner.search, learner.env.horizon, options.steps, options.batch))
    if isinstance(learner.env.action_space, Box) and not learner.env.linear:
        log.warning(
            "For real actions PROVABLE learns linear gains, which suit only linear dynamics with "
            "quadratic rewards. This environment is not known to have them."
        )

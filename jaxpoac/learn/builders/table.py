"""The one table from settings to parts, for Python and for the commands."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxpoac.core.env import Env, horizon_of, simulator_with_horizon
from jaxpoac.core.errors import InputError, check_count, choice
from jaxpoac.core.settings import defaults_of
from jaxpoac.core.spaces import MAX_COUNT, Box
from jaxpoac.learn.builders import lqg, windows
from jaxpoac.learn.builders.options import Options
from jaxpoac.learn.intervals import limits_of
from jaxpoac.learn.loop import Learner

METHODS = ("provable", "disprovable", "ucbvi", "actor-critic", "ppo")
SEARCHES = ("linear", "grid", "chain")
"""The values of `search`. The first stands for whichever search covers every critic."""

# The kinds of task, as refusals call them.
WINDOWS, FUTURES = "discrete windows", "discrete windows with a `future` above 1"
VECTORS, REAL = "vector observations or a Flax actor", "real actions"
ANY = "any task"


class Recipe(NamedTuple):
    build: Callable[[Env, Options], Learner]
    own_settings: str
    honours_masks: bool = False
    shared_settings: str = "memory steps delta min_reward max_reward batch rounds output"
    memory: int | str = 0
    """The default."""

    @property
    def settings(self) -> set[str]:
        return {*self.shared_settings.split(), *self.own_settings.split()}


def _neural() -> Any:
    from jaxpoac.learn.builders import neural  # loads Flax

    return neural


def network_builders() -> Any:
    from jaxpoac.learn.builders import actor_critic  # loads Flax

    return actor_critic


def _on_streams(method: str, own_settings: str, memory: str) -> Recipe:
    return Recipe(
        lambda *given: getattr(network_builders(), method.replace("-", "_"))(*given),
        " ".join([own_settings, "actor optimizer losses", *defaults_of(method)]),
        honours_masks=True,
        shared_settings="memory steps delta batch devices",
        memory=memory,
    )


_ALL, _FINITE = "search optimism", "search policies critics radius"
_PROBE, _ACTOR = "future future_policy estimation_policy", "actor optimizer features width"
_DESIGN, _DISCRIMINATORS = "future action_scale truncation", f"{_PROBE} discriminators span"
RECIPES = {
    ("provable", "linear", WINDOWS): Recipe(windows.link_regression, f"{_ALL} {_PROBE}", True),
    ("provable", "linear", FUTURES): Recipe(windows.future_regression, f"{_ALL} {_PROBE}"),
    ("provable", "linear", VECTORS): Recipe(
        lambda *given: _neural().features(*given), f"{_ALL} {_ACTOR}", True
    ),
    ("provable", "linear", REAL): Recipe(lqg.quadratic, f"{_ALL} {_DESIGN}"),
    ("provable", "grid", WINDOWS): Recipe(windows.window_grid, f"{_FINITE} {_PROBE}"),
    ("provable", "grid", FUTURES): Recipe(windows.probed_grid, f"{_FINITE} {_PROBE}"),
    ("provable", "grid", VECTORS): Recipe(
        lambda *given: _neural().population_grid(*given), _FINITE
    ),
    ("provable", "grid", REAL): Recipe(lqg.quadratic_grid, f"{_FINITE} {_DESIGN}"),
    ("provable", "chain", WINDOWS): Recipe(windows.chain, _FINITE),
    ("disprovable", "linear", WINDOWS): Recipe(windows.decodable, f"{_ALL} {_DISCRIMINATORS}"),
    ("disprovable", "grid", WINDOWS): Recipe(
        windows.discriminator_grid, f"{_FINITE} {_DISCRIMINATORS}"
    ),
    ("disprovable", "grid", FUTURES): Recipe(
        windows.discriminator_grid, f"{_FINITE} {_DISCRIMINATORS}"
    ),
    ("ucbvi", "linear", WINDOWS): Recipe(windows.ucbvi, "bonus", True),
    ("actor-critic", "linear", ANY): _on_streams(
        "actor-critic", "optimism exploration_bonus", "traces"
    ),
    ("ppo", "linear", ANY): _on_streams("ppo", "", "gru"),
}


def plays_streams(method: str) -> bool:
    """Such a method has one network for every step, and takes any task, even an endless one."""
    return (method, "linear", ANY) in RECIPES


def recipe_for(method: str, env: Env, options: Options) -> tuple[Recipe, str, str]:
    """The table's entry for these settings, with the search and the kind of task that chose it."""
    if not isinstance(env, Env):
        raise InputError(f"env must come from jaxpoac.load or jaxpoac.make_env, not be {env!r}.")
    implied = "grid" if options.changed() & {"policies", "critics"} else "linear"
    search = choice("search", options.search or implied, SEARCHES)
    future = check_count("`future`", options.future, 1, 1000)
    trains_actor = search == "linear" and options.changed() & set(_ACTOR.split())
    if plays_streams(method):
        kind = ANY
    elif isinstance(env.action_space, Box):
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
            (method, search, future) == ("provable", "linear", 1) and windows.outgrown(env, options)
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
    if kind == ANY:
        return recipe.build(simulator_with_horizon(env), options)
    horizon_of(env)
    limits = limits_of(env, options.min_reward, options.max_reward)
    learner: Any = recipe.build(env.simulator(), options)
    selection = dataclasses.replace(learner.selection, limits=limits)
    return dataclasses.replace(learner, selection=selection)

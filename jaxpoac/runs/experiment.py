"""From ENV and the settings of `learn` to a learner.

Nothing here parses or prints, and nothing depends on the learner's seed.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError, check_count, choice, if_in_reach
from jaxpoac.core.settings import (
    DEFAULT_MEMORY,
    DELTA,
    NETWORK_METHODS,
    OPTIMISM,
    SETTINGS,
    STEPS,
    TrainingSettings,
    defaults_of,
)
from jaxpoac.envs.tasks.table import parse_task
from jaxpoac.exact import classes_from_models, discriminators_from_models, model_variants
from jaxpoac.exact.diagnostics import decodable_memory
from jaxpoac.exact.families import family_of
from jaxpoac.formats.loading import is_task
from jaxpoac.formats.migrations.format_3 import PARTS, rounds_in_format_3
from jaxpoac.formats.models.files import read_candidates
from jaxpoac.formats.policies.files import load_policy
from jaxpoac.formats.runs.folders import policy_file
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.provable import builder as provable
from jaxpoac.learn.provable.assembly import check_chain_fits, check_grid_fits
from jaxpoac.learn.provable.options import DEFAULTS, Options
from jaxpoac.learn.selection.episode_budget import divide_budget
from jaxpoac.policies.finite import FiniteClasses
from jaxpoac.policies.quadratics import QuadraticClasses

_ALWAYS = ("env", "horizon", "method", "observe_reward", "episodes")
"""The settings that every method takes."""
_MOST_CANDIDATES_FOR_DISCRIMINATORS = 12
"""N candidates give N⁴ discriminators; past this, the closed form over all of them is cheaper."""


@dataclasses.dataclass(frozen=True)
class Settings(TrainingSettings):
    """What to learn and how. None stands for the task's own choice, or else the default."""

    env: str
    horizon: int | None = None
    memory: int | str | None = None
    future: int | None = None
    steps: int | None = None
    method: str | None = None
    search: str | None = None
    candidates: str | None = None
    variants: int | None = None
    optimism: float | None = None
    bonus: float | None = None
    radius: str | float | None = None
    delta: float | None = None
    min_reward: float | None = None
    max_reward: float | None = None
    batch: int | None = None
    devices: int | None = None
    rounds: int | None = None
    output: str | None = None
    init: str | None = None
    observe_reward: bool | None = None
    episodes: int | None = None


@dataclasses.dataclass(frozen=True)
class Experiment:
    settings: Settings
    """Completed: None is left only where a setting does not apply."""
    env: Env
    learner: Learner
    classes: FiniteClasses | QuadraticClasses | None

    def warn_of_limits(self, given: dict[str, Any]) -> None:
        if self.settings.method in provable.METHODS:
            options = Options(**_options_among(given | {"steps": self.settings.steps}))
            provable.warn_of_limits(self.learner, options)

    def having(self, **settings: Any) -> "Experiment":
        """To ask whether saved work has other settings. The learner stays as it is."""
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, **settings))

    @property
    def model_used(self) -> bool:
        """Whether the classes were built from the environment's own tables."""
        return self.settings.variants is not None

    @property
    def reference_memory(self) -> int:
        """The window that the run is compared with: its own, or else what the task needs."""
        settings = self.settings
        if isinstance(settings.memory, int):
            return settings.memory
        return task_needs(settings.env, settings.horizon).get("memory", 0)


class Saved(NamedTuple):
    """The work that an output holds."""

    holds: Callable[[Experiment], bool]
    """Whether some of it has this experiment's settings."""
    batches: Sequence[Any] = ()
    """Those that it was begun with, perhaps on other devices."""


def prepare_method(env: Env, given: dict[str, Any], saved: Saved | None) -> Experiment:
    """By the method that `given` or the task names, or else PROVABLE."""
    usual = _prepare(env, given)
    if saved is None or saved.holds(usual):
        return usual
    if usual.settings.method in NETWORK_METHODS:
        return _network_as_saved(usual, given, saved)
    as_saved = _rounds_as_saved(usual, given, saved)
    return _prepare(env, given | as_saved) if as_saved else usual


def _network_as_saved(usual: Experiment, given: dict[str, Any], saved: Saved) -> Experiment:
    """With the batch and the parts of saved work, where `given` leaves them open, and its name."""
    plain: dict[str, Any] = {name: own.choices[0] for name, own in SETTINGS.items() if own.choices}
    plain = {name: part for name, part in plain.items() if name not in given}
    plain |= {"reach": None} if "attention" in plain else {}
    others = {batch for batch in saved.batches if isinstance(batch, int)} - {usual.learner.batch}
    batches = [{}, *({"batch": batch} for batch in sorted(others) if "batch" not in given)]
    # Format 3 had fewer parts, and read a stack of frames flat. Other parts follow from those.
    older: dict[str, Any] = {name: part for name, part in PARTS.items() if name not in given}
    chose_conv = usual.settings.encoder == "conv" and "encoder" not in given
    kinds = [{}, older, *[kind | {"encoder": "flat"} for kind in ({}, older)] * chose_conv]
    for other in (batch | kind for batch in batches for kind in kinds):
        # Without the devices, so that a batch which they do not divide is found, and then refused.
        build = functools.partial(_prepare, usual.env, given | other | {"devices": None})
        found = if_in_reach(build) if other else usual
        for parts, rounds in itertools.product(({}, plain), _named_rounds(found)) if found else ():
            if saved.holds(found.having(**parts, rounds=rounds)):
                built = _prepare(usual.env, given | other | parts) if other | parts else usual
                return built.having(rounds=rounds)
    return usual


def _named_rounds(network: Experiment) -> tuple[int, int]:
    """Those that a run's name may hold: today's, or format 3's."""
    learner, steps = cast(Any, (network.learner, network.settings.steps))
    sizes = learner.batch, learner.collection.length, learner.budget.reach
    return learner.rounds, rounds_in_format_3(steps, *sizes, learner.budget.candidates)


def _rounds_as_saved(usual: Experiment, given: dict[str, Any], saved: Saved) -> dict[str, Any]:
    """The rounds of saved work, where `given` leaves them open and today's choice is another."""
    learner, settings = usual.learner, usual.settings
    if given.keys() & {"batch", "rounds"} or settings.output != "best":
        return {}
    if learner.search.name not in ("link-regression", "pooled-windows"):
        return {}
    # Runs of format 1 divide a budget into fewer rounds, and their names say so.
    search, steps = cast(Any, (learner.search, settings.steps))
    old = divide_budget(search, usual.env.horizon, steps, None, None, True, first_format=True)
    held = saved.holds(usual.having(batch=old.batch, rounds=old.rounds))
    return {"rounds": old.rounds} if held else {}


def _prepare(env: Env, given: dict[str, Any]) -> Experiment:
    needs = task_needs(given["env"], given.get("horizon"))
    named = given.get("method", needs.get("method", "provable"))
    method = choice("method", named, (*provable.METHODS, *NETWORK_METHODS))
    prepare = _network if method in NETWORK_METHODS else _provable
    chosen, learner, classes = prepare(method, env, given, needs)
    chosen |= {"horizon": env.horizon, "batch": learner.batch, "rounds": learner.rounds}
    return Experiment(Settings(**chosen | {"method": method}), env, learner, classes)


def _network(method: str, env: Env, given: dict[str, Any], needs: dict[str, Any]) -> tuple:
    """The completed settings, the learner, and no classes."""
    from jaxpoac.learn.actor_critic.builder import build_learner  # loads Flax

    usual: dict[str, Any] = {"steps": needs.get("steps", STEPS)}
    usual |= {"delta": DELTA, "batch": None, "devices": None}
    usual |= defaults_of(method) | {"memory": DEFAULT_MEMORY[method]}
    usual |= {"optimism": OPTIMISM} if method == "actor-critic" else {}
    _check_applicable(given, {*usual, *_ALWAYS, "init"}, f"`method={method!r}`")
    chosen = usual | given
    if isinstance(chosen["memory"], str):
        chosen["memory"] = "".join(chosen["memory"].lower().split())
    policy: Any = load_policy(policy_file(chosen["init"]), env) if "init" in chosen else None
    if hasattr(policy, "parts"):
        chosen |= {name: getattr(policy.parts, name) for name in PARTS.keys() - given.keys()}
    learner: Any = build_learner(method, env, **{name: chosen[name] for name in usual})
    if policy is not None:
        learner = dataclasses.replace(learner, search=learner.search.starting_from(policy))
    parts = learner.search.parts._asdict()
    chosen |= {name: parts[name] or None for name in parts.keys() & SETTINGS}
    return chosen, learner, None


def _provable(method: str, env: Env, given: dict[str, Any], needs: dict[str, Any]) -> tuple:
    """The completed settings, the learner, and its finite classes if it has any."""
    chosen = _completed(method, env, given, needs)
    chosen["horizon"] = horizon_of(env)
    arguments = _options_among(chosen)
    classes = None
    if chosen.get("search", "linear") != "linear":
        family_of(env).check_classes_suit(chosen["search"])
        if "candidates" in chosen:
            models = _candidate_models(Path(chosen["candidates"]), env)
            _check_search_fits(len(models), chosen, "Put fewer models in `candidates`.")
        else:
            count = check_count("`variants`", chosen["variants"])
            _check_search_fits(count, chosen, "Lower `variants`.")
            models = model_variants(env, count)
        classes, more = _classes(models, chosen["memory"], chosen["future"], chosen["method"])
        if chosen["search"] == "chain":
            # A chain tests pairs of critics. Optimism needs only each model's link for its own
            # best policy, which is the diagonal.
            classes = classes._replace(critics=np.asarray(classes.critics)[:: len(models) + 1])
        arguments |= classes._asdict() | more
    return chosen, provable.build_learner(method, env, Options(**arguments)), classes


def _check_search_fits(models: int, chosen: dict[str, Any], remedy: str) -> None:
    """Refuse before the classes are built, which can take minutes."""
    if chosen["search"] == "chain":
        check_chain_fits(models, models, chosen["horizon"], remedy)
    else:
        check_grid_fits(models, models**2, remedy=remedy)


def _classes(
    models: list[Any], memory: int, future: int, method: str
) -> tuple[FiniteClasses | QuadraticClasses, dict[str, Any]]:
    """Π and G, and for DISPROVABLE the argument that holds F."""
    if method != "disprovable":
        return classes_from_models(models, memory, future=future), {}
    needed = [decodable_memory(model) for model in models]
    decodable = future == 1 and all(length is not None and length <= memory for length in needed)
    classes: Any = classes_from_models(models, memory, future=future, decodable=decodable)
    finite = None
    if len(models) <= _MOST_CANDIDATES_FOR_DISCRIMINATORS:
        finite = if_in_reach(
            lambda: discriminators_from_models(models, classes, future=future, decodable=decodable)
        )
    every = "window" if decodable else "past"
    return classes, {"discriminators": every if finite is None else finite}


def _completed(
    method: str, env: Env, given: dict[str, Any], needs: dict[str, Any]
) -> dict[str, Any]:
    """`given` over the task's `needs` over the defaults, less whatever does not apply."""
    wanted = (
        needs | ({"search": "grid"} if given.keys() & {"candidates", "variants"} else {}) | given
    )
    if method == "ucbvi":
        wanted = {name: wanted[name] for name in wanted.keys() - {"search", "future"}}
    recipe, search, _ = provable.recipe_for(method, env, Options(**_options_among(wanted)))
    chosen = vars(DEFAULTS) | wanted | {"method": method, "search": search}

    applicable, rival = {*_ALWAYS, *recipe.settings}, f"`method={method!r}`"
    if "search" in applicable:
        # A search that takes no future still has one of 1, and refuses any other itself.
        applicable, rival = applicable | {"future"}, f"`search={search!r}`"
    if "policies" in applicable and "candidates" in chosen:
        applicable, rival = applicable | {"candidates"}, "`candidates`"
    elif "policies" in applicable:
        applicable |= {"variants"}
        chosen.setdefault("variants", family_of(env).default_variants)
    _check_applicable(given, applicable, rival)
    names = (field.name for field in dataclasses.fields(Settings))
    return {name: chosen.get(name) for name in names if name in applicable}


def _check_applicable(given: dict[str, Any], applicable: set[str], rival: str) -> None:
    for name in given:
        if name not in applicable:
            raise InputError(f"`{name}` has no effect with {rival}. Leave one of them out.")


def _options_among(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in vars(DEFAULTS)}


def task_needs(env: str, horizon: int | None) -> dict[str, Any]:
    if not is_task(env):
        return {}
    task, options = parse_task(env, horizon)
    return dict(task.needs(options))


def _candidate_models(folder: Path, env: Env) -> list[Any]:
    models = read_candidates(folder, env.horizon)
    for path, model in models.items():
        for field in ("actions", "observations", "discount"):
            if (own := getattr(model, field)) != (wanted := getattr(env, field)):
                raise InputError(f"{path}: This candidate has {field} {own}, but ENV has {wanted}.")
    return [*models.values()]

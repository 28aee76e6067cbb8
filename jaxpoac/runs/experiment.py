"""From ENV and the settings of `learn` to a learner.

Nothing here parses or prints, and nothing depends on the learner's seed.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import (
    InputError,
    check_count,
    choice,
    if_in_reach,
)
from jaxpoac.core.settings import SETTINGS, TrainingSettings, defaults_of
from jaxpoac.envs.tasks import parse_task
from jaxpoac.exact import (
    classes_from_models,
    discriminators_from_models,
    model_variants,
)
from jaxpoac.exact.diagnostics import decodable_memory
from jaxpoac.exact.families import family_of
from jaxpoac.formats.files import naming
from jaxpoac.formats.loading import is_task, load
from jaxpoac.formats.models import is_model_path
from jaxpoac.formats.policies import load_policy
from jaxpoac.formats.runs import policy_file
from jaxpoac.learn.budget import divide_budget
from jaxpoac.learn.builders.assembly import check_chain_fits, check_grid_fits
from jaxpoac.learn.builders.options import DEFAULTS, Options
from jaxpoac.learn.builders.table import (
    METHODS,
    build_learner,
    network_builders,
    plays_streams,
    recipe_for,
)
from jaxpoac.learn.loop import Learner
from jaxpoac.policies.finite import FiniteClasses
from jaxpoac.policies.quadratics import QuadraticClasses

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


@dataclasses.dataclass(frozen=True)
class Experiment:
    settings: Settings
    """Completed: None is left only where a setting does not apply."""
    env: Env
    learner: Learner
    classes: FiniteClasses | QuadraticClasses | None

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

    holds: Callable[[Settings], bool]
    """Whether some of it has these completed settings."""
    batches: Sequence[Any] = ()
    """Those that it was begun with, perhaps on other devices."""


def prepare_method(env: Env, given: dict[str, Any], saved: Saved | None) -> Experiment:
    """By the method that `given` or the task names, or else PROVABLE."""
    usual = _prepare(env, given)
    if saved is None or saved.holds(usual.settings):
        return usual
    if plays_streams(usual.learner.search.name):
        as_saved = _streams_as_saved(usual, given, saved)
    else:
        as_saved = _rounds_as_saved(usual, given, saved)
    return _prepare(env, given | as_saved) if as_saved else usual


def _streams_as_saved(usual: Experiment, given: dict[str, Any], saved: Saved) -> dict[str, Any]:
    """The batch and the parts of saved work, where `given` leaves them open."""
    plain: dict[str, Any] = {name: own.choices[0] for name, own in SETTINGS.items() if own.choices}
    plain = {name: part for name, part in plain.items() if name not in given}
    plain |= {"reach": None} if "attention" in plain else {}
    others = {batch for batch in saved.batches if isinstance(batch, int)} - {usual.learner.batch}
    for batch in ({}, *({"batch": batch} for batch in sorted(others) if "batch" not in given)):
        # Without the devices, so that a batch which they do not divide is found, and then refused.
        build = functools.partial(_prepare, usual.env, given | batch | {"devices": None})
        found = if_in_reach(build) if batch else usual
        for parts in ({}, plain) if found else ():
            if saved.holds(dataclasses.replace(found.settings, **parts)):
                return batch | parts
    return {}


def _rounds_as_saved(usual: Experiment, given: dict[str, Any], saved: Saved) -> dict[str, Any]:
    """The rounds of saved work, where `given` leaves them open and today's choice is another."""
    learner, settings = usual.learner, usual.settings
    if given.keys() & {"batch", "rounds"} or settings.output != "best":
        return {}
    if learner.search.name not in ("link-regression", "pooled-windows"):
        return {}
    # Runs of format 1 divide a budget into fewer rounds, and their names say so.
    search, steps = cast(Any, (learner.search, settings.steps))
    old = divide_budget(search, usual.env.horizon, steps, None, None, race=True, first_format=True)
    held = saved.holds(dataclasses.replace(settings, batch=old.batch, rounds=old.rounds))
    return {"rounds": old.rounds} if held else {}


def _prepare(env: Env, given: dict[str, Any]) -> Experiment:
    chosen: dict[str, Any] = _completed(given, env) | {"horizon": env.horizon}
    if not plays_streams(chosen["method"]):
        horizon_of(env)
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
    learner = build_learner(chosen["method"], env, Options(**arguments))
    if chosen.get("init") is not None:
        policy = load_policy(policy_file(chosen["init"]), env)
        learner = dataclasses.replace(learner, search=learner.search.starting_from(policy))
    chosen |= {"batch": learner.batch, "rounds": learner.rounds}
    return Experiment(Settings(**chosen), env, learner, classes)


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


def _completed(given: dict[str, Any], env: Env) -> dict[str, Any]:
    """`given` over the task's needs over the defaults, less whatever does not apply."""
    wanted = task_needs(given["env"], given.get("horizon"))
    if "candidates" in given or "variants" in given:
        wanted["search"] = "grid"
    wanted |= given
    method = choice("method", wanted.get("method", "provable"), METHODS)
    if method == "ucbvi" or plays_streams(method):
        wanted = {name: wanted[name] for name in wanted.keys() - {"search", "future"}}
    recipe, search, _ = recipe_for(method, env, Options(**_options_among(wanted)))
    chosen = vars(DEFAULTS) | wanted | {"method": method, "search": search}

    applicable, rival = {"env", "horizon", "method", *recipe.settings}, f"`method={method!r}`"
    applicable |= {"observe_reward"}
    if plays_streams(method):
        applicable |= {"init"}
        memory = given.get("memory", recipe.memory)
        memory = "".join(memory.lower().split()) if isinstance(memory, str) else memory
        options = Options(**_options_among(given | {"memory": memory}))
        parts = network_builders().chosen_parts(method, env, options)
        chosen |= defaults_of(method) | given | parts | {"memory": memory, "method": method}
    if "search" in applicable:
        # A search that takes no future still has one of 1, and refuses any other itself.
        applicable, rival = applicable | {"future"}, f"`search={search!r}`"
    if "policies" in applicable and "candidates" in chosen:
        applicable, rival = applicable | {"candidates"}, "`candidates`"
    elif "policies" in applicable:
        applicable |= {"variants"}
        chosen.setdefault("variants", family_of(env).default_variants)
    for name in given:
        if name not in applicable:
            raise InputError(f"`{name}` has no effect with {rival}. Leave one of them out.")
    names = (field.name for field in dataclasses.fields(Settings))
    return {name: chosen.get(name) for name in names if name in applicable}


def _options_among(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in vars(DEFAULTS)}


def task_needs(env: str, horizon: int | None) -> dict[str, Any]:
    if not is_task(env):
        return {}
    task, options = parse_task(env, horizon)
    return dict(task.needs(options))


def _candidate_models(folder: Path, env: Env) -> list[Any]:
    with naming(f"`candidates` {folder}"):
        # Hidden files are the system's, such as the ._ twins that macOS leaves.
        visible = (path for path in folder.iterdir() if not path.name.startswith("."))
        paths = sorted(filter(is_model_path, visible))
        if not paths:
            raise InputError("This folder holds no model file.")
    models = [load(path, horizon=env.horizon) for path in paths]
    for path, model in zip(paths, models, strict=True):
        for field in ("actions", "observations", "discount"):
            if (own := getattr(model, field)) != (wanted := getattr(env, field)):
                raise InputError(f"{path}: This candidate has {field} {own}, but ENV has {wanted}.")
    return models

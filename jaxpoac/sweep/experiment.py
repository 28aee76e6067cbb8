"""From ENV and the settings of `learn` to a learner and the values that it is judged against.

Nothing here parses or prints, and nothing depends on the learner's seed.
"""

import dataclasses
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxpoac.classes.finite import FiniteClasses
from jaxpoac.envs.base import Env, horizon_of
from jaxpoac.envs.tabular import Tabular
from jaxpoac.envs.tasks import parse_task
from jaxpoac.errors import InputError, unknown_name
from jaxpoac.exact.ascent import best_memory_policy
from jaxpoac.exact.candidates import classes_from_models, model_variants
from jaxpoac.exact.effort import is_quick
from jaxpoac.exact.evaluation import uniform_value, value
from jaxpoac.formats.files import naming
from jaxpoac.formats.loading import is_task, load
from jaxpoac.formats.models import is_model_path
from jaxpoac.learn import learners
from jaxpoac.learn.loop import Learner

METHODS = ("provable", "ucbvi")
"""Each is a function of `learners`, whose arguments are the settings that apply to it."""
_DEFAULT_VARIANTS = 64
_GRID_ONLY = ("candidates", "variants", "radius")


@dataclasses.dataclass(frozen=True)
class Settings:
    """What to learn and how. None stands for the task's own choice, or else the default."""

    env: str
    horizon: int | None = None
    memory: int | None = None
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
    batch: int | None = None
    rounds: int | None = None
    output: str | None = None


@dataclasses.dataclass(frozen=True)
class Experiment:
    settings: Settings
    """Completed: None is left only where a setting does not apply."""
    env: Env
    learner: Learner
    classes: FiniteClasses | None

    @property
    def model_used(self) -> bool:
        """Whether the classes were built from the environment's own tables."""
        return self.settings.variants is not None


def prepare(settings: Settings) -> Experiment:
    env = load(settings.env, horizon=settings.horizon)
    given = {name: item for name, item in vars(settings).items() if item is not None}
    chosen: dict[str, Any] = _completed(given) | {"horizon": horizon_of(env)}
    build = getattr(learners, chosen["method"])
    arguments = {name: chosen[name] for name in _defaults(build) if name in chosen}
    classes = None
    if chosen.get("search") == "grid":
        if "candidates" in chosen:
            models = _candidate_models(Path(chosen["candidates"]), env)
        else:
            models = model_variants(env, chosen["variants"])
        classes = classes_from_models(models, chosen["memory"])
        arguments |= classes._asdict()
    learner = build(env, **arguments)
    chosen |= {"batch": learner.batch, "rounds": learner.rounds}
    return Experiment(Settings(**chosen), env, learner, classes)


def exact_value(env: Env, policy: Any) -> Any:
    """The value of a policy or a batch of them, or None where the model is out of reach."""
    return _if_in_reach(lambda: value(env, policy))


def reference_values(experiment: Experiment) -> dict[str, float | None]:
    """The uniform policy's value, the best found with this memory, and the best in the grid."""
    env, settings, classes = experiment.env, experiment.settings, experiment.classes
    best = in_grid = None
    memory = settings.memory or 0
    if isinstance(env, Tabular) and (is_task(settings.env) or is_quick(env, memory)):
        best = _if_in_reach(lambda: best_memory_policy(env, memory, certify=False).value)
    if classes is not None and (values := exact_value(env, classes.policies)) is not None:
        in_grid = float(values.max())
        best = None if best is None else max(best, in_grid)
    return {
        "uniform_value": _if_in_reach(lambda: uniform_value(env)),
        "reference_value": best,
        "best_in_grid": in_grid,
    }


def _if_in_reach(compute: Callable[[], Any]) -> Any:
    try:
        return compute()
    except InputError:
        return None


def _completed(given: dict[str, Any]) -> dict[str, Any]:
    """`given` over the task's needs over the defaults, less whatever does not apply."""
    wanted = _task_needs(given["env"], given.get("horizon"))
    if "candidates" in given or "variants" in given:
        wanted["search"] = "grid"
    wanted |= given
    method = _known("method", wanted.get("method", "provable"), METHODS)
    defaults = _defaults(getattr(learners, method))
    chosen = {name: item for name, item in defaults.items() if item is not None} | wanted
    chosen["method"] = method

    applicable, rival = {"env", "horizon", "method", *defaults}, f"--method {method}"
    if "search" in defaults:
        chosen["search"] = _known("search", chosen.get("search", "linear"), learners.SEARCHES)
        applicable, rival = applicable - set(_GRID_ONLY), f"--search {chosen['search']}"
        if chosen["search"] == "grid" and "candidates" in chosen:
            applicable, rival = applicable | {"candidates", "radius"}, "--candidates"
        elif chosen["search"] == "grid":
            applicable |= {"variants", "radius"}
            chosen.setdefault("variants", _DEFAULT_VARIANTS)
    for name in given:
        if name not in applicable:
            raise InputError(f"--{name} has no effect with {rival}. Leave one of them out.")
    return {
        name: chosen[name] for name in Settings.__annotations__ if name in applicable & {*chosen}
    }


def _task_needs(env: str, horizon: int | None) -> dict[str, Any]:
    if not is_task(env):
        return {}
    task, options = parse_task(env, horizon)
    return dict(task.needs(options))


def _defaults(build: Callable[..., Learner]) -> dict[str, Any]:
    """The library's own defaults, so that commands and Python never disagree."""
    _, *options = inspect.signature(build).parameters.values()
    return {option.name: option.default for option in options}


def _known(field: str, given: str, known: tuple[str, ...]) -> str:
    if (name := given.strip().lower()) not in known:
        raise unknown_name(field, given, known)
    return name


def _candidate_models(folder: Path, env: Env) -> list[Any]:
    with naming(f"--candidates {folder}"):
        # Hidden files are the system's, such as the ._ twins that macOS leaves.
        visible = (path for path in folder.iterdir() if not path.name.startswith("."))
        paths = sorted(filter(is_model_path, visible))
        if not paths:
            raise InputError("This folder holds no .POMDP or .npz file.")
    models = [load(path, horizon=env.horizon) for path in paths]
    for path, model in zip(paths, models, strict=True):
        for field in ("actions", "observations", "discount"):
            if (own := getattr(model, field)) != (wanted := getattr(env, field)):
                raise InputError(f"{path}: This candidate has {field} {own}, but ENV has {wanted}.")
    return models

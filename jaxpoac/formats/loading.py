"""From the text that users call ENV to an environment."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxpoac.core.env import MAX_HORIZON, Env
from jaxpoac.core.errors import check_count
from jaxpoac.envs.gymnasium.adapter import gymnasium_identity, load_gymnasium
from jaxpoac.envs.gymnax.adapter import load_gymnax
from jaxpoac.envs.python import load_python, python_identity
from jaxpoac.envs.suites.table import SUITES, load_suite, suite_identity
from jaxpoac.envs.tasks.table import TASKS, parse_task, task_name
from jaxpoac.envs.wrappers.draws import DrawnEnv, draw_per_episode
from jaxpoac.envs.wrappers.observed_rewards import RewardObserved, observing_reward
from jaxpoac.exact.families import family_of
from jaxpoac.formats.files import PathLike, naming
from jaxpoac.formats.models.files import is_model_path, read_model


class Scheme(NamedTuple):
    """An ENV of the form `SCHEME:text`. Both functions take that text and a horizon."""

    load: Callable[[str, int | None], Env]
    identity: Callable[[str, int | None], tuple[str, dict[str, Any]]] | None = None
    """What the environment is, and its options. Without this, the text as typed says so."""


def _load_python(text: str, horizon: int | None) -> Env:
    env, horizon = load_python(text, horizon)
    return env if horizon is None else _with_horizon(env, horizon)


def _with_horizon(env: Any, horizon: int) -> Env:
    """An adapter has a time limit to mind, and a model may have a table for each step."""
    if horizon == env.horizon:
        return env
    if isinstance(env, RewardObserved):
        return dataclasses.replace(env, horizon=horizon, inner=_with_horizon(env.inner, horizon))
    if isinstance(env, DrawnEnv):
        drawn: Any = draw_per_episode(lambda key: _with_horizon(env.build(key), horizon))
        return dataclasses.replace(drawn, discount=env.discount)
    return (env if hasattr(env, "with_horizon") else family_of(env)).with_horizon(horizon)


_SCHEMES = {
    "gymnax": Scheme(load_gymnax),
    "gymnasium": Scheme(load_gymnasium, gymnasium_identity),
    "python": Scheme(_load_python, python_identity),
} | {
    name: Scheme(functools.partial(load_suite, name), functools.partial(suite_identity, name))
    for name in SUITES
}


def load(env: PathLike, *, horizon: int | None = None, observe_reward: bool = False) -> Env:
    """A `.POMDP`, `.pomdpx` or `.npz` file, a named task (`"lock:noise=0.3"`), `"gymnax:ID"`,
    `"gymnasium:ID"`, an environment of one of the [suites](suites.md), such as `"navix:ID"`, or
    `"python:MODULE:FUNCTION"`, which runs that code.

    `horizon` overrides the environment's own. A file may have none.

    Args:
        env: A path, or a name with its options.
        horizon: Overrides the environment's own. A file may have none.
        observe_reward: Whether the learner sees the pair of the observation and the last reward,
            which is 0 at first. A model then has no exact values.

    Examples:
        >>> lock = jaxpoac.load("lock:horizon=20,noise=0.3")
        >>> lock.horizon, lock.actions, lock.observations
        (20, 4, 2)
    """
    return observing_reward(_load(env, horizon), observe_reward)


def _load(env: PathLike, horizon: int | None) -> Env:
    if horizon is not None:
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    if scheme := scheme_of(env):
        return scheme.load(os.fspath(env).partition(":")[2], horizon)
    if is_task(env):
        task, options = parse_task(os.fspath(env), horizon)
        return task.build(**options)
    model = read_model(env)
    with naming(env):
        return model if horizon is None else family_of(model).with_horizon(horizon)


def is_task(env: PathLike) -> bool:
    """Whether `env` is meant as a named task, even a misspelt one."""
    if not isinstance(env, str) or is_model_path(env) or scheme_of(env):
        return False
    name = task_name(env)
    return name in TASKS or not (os.path.isfile(env) or {".", "/", os.sep} & set(name))


def scheme_of(env: PathLike) -> Scheme | None:
    return _SCHEMES.get(task_name(env)) if isinstance(env, str) else None

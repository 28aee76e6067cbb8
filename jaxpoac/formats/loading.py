"""From the text that users call ENV to an environment."""

import os

from jaxpoac.core.env import MAX_HORIZON, Env
from jaxpoac.core.errors import check_count
from jaxpoac.envs.gymnax import load_gymnax
from jaxpoac.envs.tasks import TASKS, parse_task, task_name
from jaxpoac.exact.families import family_of
from jaxpoac.formats.files import PathLike, naming
from jaxpoac.formats.models import is_model_path, read_model


def load(env: PathLike, *, horizon: int | None = None) -> Env:
    """A `.POMDP` file, an `.npz` file, a named task (`"lock:noise=0.3"`), or `"gymnax:ID"`.

    `horizon` overrides the file's or the task's own. A file may have none.
    """
    if horizon is not None:
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    if _is_gymnax(env):
        return load_gymnax(os.fspath(env).partition(":")[2], horizon)
    if is_task(env):
        task, options = parse_task(os.fspath(env), horizon)
        return task.build(**options)
    model = read_model(env)
    with naming(env):
        return model if horizon is None else family_of(model).with_horizon(horizon)


def is_task(env: PathLike) -> bool:
    """Whether `env` is meant as a named task, even a misspelt one."""
    if not isinstance(env, str) or is_model_path(env) or _is_gymnax(env):
        return False
    name = task_name(env)
    return name in TASKS or not (os.path.isfile(env) or {".", "/", os.sep} & set(name))


def _is_gymnax(env: PathLike) -> bool:
    return isinstance(env, str) and task_name(env) == "gymnax"

"""Named tasks, written `name:option=value,...`."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from jaxpoac.envs import classics, locks
from jaxpoac.envs.base import Env
from jaxpoac.errors import InputError, unknown_name


@dataclasses.dataclass(frozen=True)
class Task:
    """A builder, whose keyword arguments are the task's options, and what the task needs.

    `needs` maps the built task's options to defaults for the flags of `learn`: memory, future,
    method, search or steps. It never holds a tuning constant.
    """

    build: Callable[..., Env]
    needs: Callable[[Mapping[str, Any]], dict[str, Any]] = lambda options: {}

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.build) or "").partition("\n")[0]

    @property
    def defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(self.build).parameters
        return {name: parameter.default for name, parameter in parameters.items()}


TASKS = {
    "lock": Task(locks.lock),
    "cued-lock": Task(locks.cued_lock, lambda _: {"memory": 1}),
    "tiger": Task(classics.tiger, lambda _: {"memory": 1}),
    "t-maze": Task(classics.t_maze, lambda options: {"memory": options["length"]}),
    "random": Task(classics.random_pomdp),
}


def task_name(text: str) -> str:
    """The name part of `text`, as `TASKS` would spell it."""
    return text.partition(":")[0].strip().lower().replace("_", "-")


def parse_task(text: str, horizon: int | None = None) -> tuple[Task, dict[str, Any]]:
    """The task that `text` names and all of its options. `horizon` overrides the text's."""
    name = task_name(text)
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    task, given = TASKS[name], {}
    for item in filter(str.strip, text.partition(":")[2].split(",")):
        option, equals, value = (part.strip() for part in item.partition("="))
        option = option.lower().replace("-", "_")
        if option not in task.defaults:
            raise unknown_name(f"{name} option", option, task.defaults)
        if not equals:
            raise InputError(f"The option {option} needs a value, as in {option}=VALUE.")
        if option in given:
            raise InputError(f"The option {option} is given twice.")
        given[option] = _number(option, value, whole=not isinstance(task.defaults[option], float))
    if horizon is not None:
        given["horizon"] = horizon
    return task, task.defaults | given


def _number(option: str, text: str, whole: bool) -> int | float:
    try:
        value = float(text)
    except ValueError:
        raise InputError(f"The option {option} must be a number, not {text!r}.") from None
    if whole and not value.is_integer():
        raise InputError(f"The option {option} must be a whole number, not {text!r}.")
    return int(value) if whole else value

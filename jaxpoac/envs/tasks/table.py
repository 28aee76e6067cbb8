"""Named tasks, written `name:option=value,...`."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from jaxpoac.core.env import Env
from jaxpoac.core.errors import unknown_name
from jaxpoac.envs.base.options import parse_options
from jaxpoac.envs.tasks import classics, families, locks, mazes
from jaxpoac.envs.tasks import vectors as vector_tasks
from jaxpoac.envs.tasks.battleship import battleship
from jaxpoac.envs.tasks.hadamard_locks import cued_hadamard_lock, hadamard_lock
from jaxpoac.envs.tasks.reversal import reversal
from jaxpoac.envs.tasks.rocksample import rocksample


@dataclasses.dataclass(frozen=True)
class Task:
    """A builder, whose keyword arguments are the task's options, and what the task needs.

    `needs` maps the built task's options to defaults for the flags of `learn`: memory, future,
    method, search, variants or steps. It never holds a tuning constant.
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
    "overcomplete": Task(families.overcomplete, lambda _: {"future": 2}),
    "psr": Task(families.spin, lambda _: {"memory": 1, "future": 2}),
    "decodable": Task(
        families.decodable,
        lambda options: {"method": "disprovable", "memory": options["delay"], "steps": 8_000_000},
    ),
    "low-rank": Task(
        families.low_rank,
        lambda _: {"method": "disprovable", "memory": 1, "search": "grid", "variants": 12},
    ),
    "lqg": Task(
        vector_tasks.lqg,
        lambda options: {"memory": 1, "future": -(-options["states"] // options["observations"])},
    ),
    "hse": Task(vector_tasks.hse, lambda _: {"steps": 200_000}),
    "rich-lock": Task(vector_tasks.rich_lock),
    "hadamard-lock": Task(hadamard_lock, lambda _: {"method": "actor-critic"}),
    "cued-hadamard-lock": Task(cued_hadamard_lock, lambda _: {"method": "actor-critic"}),
    "ending-t-maze": Task(mazes.ending_t_maze),
    "heaven-hell": Task(mazes.heaven_hell),
    "rocksample": Task(rocksample),
    "battleship": Task(battleship),
    "reversal": Task(reversal, lambda _: {"method": "actor-critic"}),
}


def task_name(text: str) -> str:
    """The name part of `text`, as `TASKS` would spell it."""
    return text.partition(":")[0].strip().lower().replace("_", "-")


def parse_task(text: str, horizon: int | None = None) -> tuple[Task, dict[str, Any]]:
    """The task that `text` names and all of its options. `horizon` overrides the text's."""
    name = task_name(text)
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    task = TASKS[name]
    kinds = {key: float if isinstance(item, float) else int for key, item in task.defaults.items()}
    given = parse_options(text.partition(":")[2], kinds, name)
    if horizon is not None:
        given["horizon"] = horizon
    return task, task.defaults | given

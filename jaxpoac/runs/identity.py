"""What makes two runs the same, so that saved work is reused only where it fits."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxpoac.core.settings import is_default
from jaxpoac.envs.tasks.table import TASKS, parse_task, task_name
from jaxpoac.formats.files import visible_files
from jaxpoac.formats.loading import scheme_of
from jaxpoac.formats.models.files import is_model_path
from jaxpoac.formats.runs.folders import policy_file
from jaxpoac.runs.experiment import Experiment


def identity(experiment: Experiment, fresh_task: bool = False) -> dict[str, Any]:
    """Completed settings, with a task's options spelt out and files known by their contents.

    Training settings at their defaults are left out, so that adding one renames no run. So are
    `devices` and `episodes`, which change nothing that is learned.
    """
    settings = experiment.settings
    known = {
        key: value
        for key, value in vars(settings).items()
        if value is not None
        and key not in ("devices", "episodes")
        and not is_default(key, value, str(settings.method))
    }
    if not settings.observe_reward:
        known.pop("observe_reward", None)
    if (name := task_name(settings.env)) in TASKS:
        options = parse_task(settings.env, settings.horizon)[1]
        options |= {"seed": "run"} if fresh_task else {}
        known |= {"env": name} | {f"task.{key}": value for key, value in options.items()}
    elif (scheme := scheme_of(settings.env)) and scheme.identity:
        known["env"], options = scheme.identity(settings.env.partition(":")[2], settings.horizon)
        options |= {"seed": "run"} if fresh_task else {}
        # How many processes step a simulator changes nothing that is learnt.
        known |= {f"task.{key}": options[key] for key in options if key != "subprocesses"}
    elif os.path.isfile(settings.env):
        known["env"] = f"a file with digest {_file_digest(Path(settings.env))}"
    if experiment.env.raised_limit:
        # Formats 1 and 2 hold runs with these settings whose episodes stopped at the lower limit.
        known["time_limit"] = settings.horizon
    if settings.init is not None:
        known["init"] = f"a policy with digest {_file_digest(policy_file(settings.init))}"
    if settings.candidates is not None:
        models = filter(is_model_path, visible_files(Path(settings.candidates)))
        known["candidates"] = f"files with digest {digest([*map(_file_digest, models)])}"
    return known


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def run_name(point: str, seed: int) -> str:
    return f"{point}-{seed}"


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} was {before.get(key, 'unset')} and is now {now.get(key, 'unset')}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]

"""Starting a method's worker under the right Python."""

import json
import os
import shutil
import subprocess
import sys
import time
import venv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.comparison.plan import Method

_CHECKOUT = Path(__file__).resolve().parents[2]
_REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def results(method: Method, stage: str, jobs: list[dict[str, Any]]) -> Iterator[tuple[Any, float]]:
    """Each job's result as it arrives from one new process, with the seconds since its start."""
    if not jobs:
        return
    python = _outside_python() if method.outside else sys.executable
    command = [python, "-m", f"{__package__}.worker", method.trainer, stage]
    # The outside environment has no accelerator build, so all methods meet on the CPU.
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    if stage == "time":
        environment["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    started, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, cwd=_CHECKOUT, env=environment
    ) as worker:
        assert worker.stdin and worker.stdout
        with worker.stdin:
            json.dump(jobs, worker.stdin)
        for line in worker.stdout:
            yield json.loads(line), time.perf_counter() - started
    if worker.returncode:
        raise subprocess.CalledProcessError(worker.returncode, command)


def _outside_python() -> str:
    folder = _CHECKOUT / ".venv-rejax"
    python, installed = str(folder / "bin" / "python"), folder / _REQUIREMENTS.name
    if not installed.exists() or installed.read_bytes() != _REQUIREMENTS.read_bytes():
        print(f"Installing the outside PPO into {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", _REQUIREMENTS], check=True)
        shutil.copyfile(_REQUIREMENTS, installed)
    return python

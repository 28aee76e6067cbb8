import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxpoac.cli.main import main


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def say(capsys):
    """Run a command in this process; give its exit status, output and errors."""
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())


@pytest.fixture
def ask(say):
    """Run a command with --json; give the one strict JSON object that it prints."""

    def run(*words):
        status, out, err = say(*words, "--json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def start():
    """Start `python -m jaxpoac` as a process of its own."""

    def run(*words, python=(), **options):
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [sys.executable, *python, "-m", "jaxpoac", *words]
        return subprocess.Popen(command, env=env, text=True, **pipes)

    return run

"""A run's name follows the user's own files, and so does the code that runs."""

import hashlib
import os
import sys
from pathlib import Path

import pytest

import jaxpoac
from jaxpoac.envs.python import python_identity
from jaxpoac.envs.users.imports import own_files

TASK = """
import jaxpoac
def make():
    from own_rules import STEPS
    return jaxpoac.outside_env(horizon=STEPS, actions=2, observations=1)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    yield write
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("code", "imported"),
    [
        ("import json, numpy, jaxpoac, absent, own_installed", ""),
        ("if __name__ == '__main__':\n    import own_a", ""),
        ("def step():\n    import own_a", "own_a own_b"),
        ("from own_pack.one import X", "own_pack/__init__ own_pack/one own_pack/two"),
        ("from own_loose import three", "own_loose/three"),
        ("import importlib\nimportlib.import_module('own_b')", "own_a own_b"),
        ("register('Mine-v0', entry_point='own_loose.three:Mine')", "own_loose/three"),
        (
            "from importlib import import_module as get\nget(f'own_loose.{level}')",
            "own_a own_b own_loose/three own_pack/__init__ own_pack/one own_pack/two",
        ),
    ],
)
def test_the_users_files_are_followed_and_no_others(code, imported, write, tmp_path):
    write({"task.py": code, "own_a.py": "import own_b", "own_b.py": "import own_a"})
    write({"own_pack/__init__.py": "", "own_pack/one.py": "from . import two"})
    write({"own_pack/two.py": "(", "own_loose/three.py": "", "site-packages/own_installed.py": ""})
    sys.path.append(str(tmp_path / "site-packages"))
    found = {file.relative_to(tmp_path).as_posix() for file in own_files([Path("task.py")])}
    assert found == {f"{name}.py" for name in ["task", *imported.split()]}


@pytest.mark.parametrize("module", ["own_task.py", "own_task"])
def test_an_edit_changes_the_name_and_the_environment(module, write, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write({"own_task.py": TASK, "own_rules.py": "from own_config import STEPS"})
    names = []
    for steps in (2, 3, 2):
        # Within a second and at the same size, which Python's bytecode takes for no edit.
        write({"own_config.py": f"STEPS = {steps}"})
        os.utime("own_config.py", (4e9, 4e9))
        assert jaxpoac.load(f"python:{module}:make").horizon == steps
        names.append(python_identity(f"{module}:make", None))
    assert names[0] == names[2] != names[1]


def test_a_gymnasium_modules_imports_count(write, monkeypatch):
    pytest.importorskip("gymnasium")
    from jaxpoac.envs.gymnasium.adapter import gymnasium_identity

    write({"own_task.py": "import own_config", "own_config.py": "PAY = 1"})
    before = gymnasium_identity("own_task:CartPole-v1", None)
    write({"own_config.py": "PAY = 2"})
    assert gymnasium_identity("own_task:CartPole-v1", None) != before


def test_a_lone_file_is_named_by_its_contents_alone(write):
    write({"own_task.py": TASK, "own_unrelated.py": "X = 1"})
    digest = hashlib.sha256(TASK.encode()).hexdigest()[:12]
    assert python_identity("own_task.py:make", None)[0].endswith(digest)

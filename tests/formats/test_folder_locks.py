"""Locking a folder on a file system that has no locks."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxpoac.formats import files
from jaxpoac.formats.files import InputError, locked

fcntl = pytest.importorskip("fcntl")
KILLED_ELSEWHERE = """
import errno, fcntl, os, pathlib, socket, sys
def refuse(*_):
    raise OSError(errno.ENOSYS, "No locks")
fcntl.flock, socket.gethostname = refuse, lambda: "another-node"
from jaxpoac.formats import files
files._LEASE_SECONDS = 0.2
with files.locked(pathlib.Path(sys.argv[1])):
    os._exit(9)
"""


def refuse_locks(monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_a_job_killed_on_another_node_does_not_keep_the_folder(tmp_path, monkeypatch):
    command = [sys.executable, "-c", KILLED_ELSEWHERE, tmp_path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 9
    assert "another-node" in (tmp_path / ".lease").read_text()
    refuse_locks(monkeypatch, errno.ENOSYS)
    monkeypatch.setattr(files, "_LEASE_SECONDS", 0.2)
    with locked(tmp_path):
        assert "another-node" not in (tmp_path / ".lease").read_text()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_running_job_keeps_it_and_the_refusal_names_the_marker(tmp_path, monkeypatch, number):
    refuse_locks(monkeypatch, number)
    monkeypatch.setattr(files, "_PATIENCE", 0)
    with locked(tmp_path), pytest.raises(InputError, match=r"in use .* \.lease"), locked(tmp_path):
        pass
    assert not list(tmp_path.iterdir())

"""Damage to what `learn` and `sweep` saved is named or repaired."""

import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxpoac
from jaxpoac.cli.main import main
from jaxpoac.formats.files import atomic_write

LEARN = "learn", "lock:horizon=3,noise=0.3", "--method", "ucbvi", "--steps", "3k", "--out"


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
        folder = tmp_path_factory.mktemp("learned")
        assert main([*LEARN, str(folder)]) == 0
    return folder


@pytest.fixture
def run(learned, tmp_path):
    return shutil.copytree(learned, tmp_path / "run")


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def test_a_missing_policy_is_learned_again(run, say, caplog):
    before = jaxpoac.load_policy(run / "policy.npz").probs
    (run / "policy.npz").unlink()
    assert say(*LEARN, run)[0] == 0 and "Missing" in caplog.text
    np.testing.assert_array_equal(jaxpoac.load_policy(run / "policy.npz").probs, before)
    assert "Reused" in say(*LEARN, run)[1]


@pytest.mark.parametrize("with_checksum", [True, False])
def test_a_replaced_policy_is_named_and_kept(run, say, with_checksum):
    np.savez(run / "policy.npz", probs=np.full((3, 2, 4), 0.25))
    if not with_checksum:
        edit(run / "run.json", lambda record: record.pop("policy_checksum"))
    status, _, err = say(*LEARN, run)
    assert status == 2 and "not the policy that run.json describes" in err
    assert (np.load(run / "policy.npz")["probs"] == 0.25).all()
    assert say(*LEARN, run, "--overwrite")[0] == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text(path.read_text()[:200]),
        lambda path: edit(path, lambda record: record.pop("summary")),
        lambda path: edit(path, lambda record: record["summary"].pop("interval")),
        lambda path: edit(path, lambda record: record.update(summary=[])),
    ],
)
def test_a_damaged_record_is_named(run, say, damage):
    damage(run / "run.json")
    status, _, err = say(*LEARN, run)
    assert status == 2 and "run.json is damaged" in err and "other settings" not in err


@pytest.mark.parametrize("points", [{}, None, [], {"p": {}}])
def test_a_manifest_without_points_is_named(finished, sweep_file, say, points):
    edit(finished / "manifest.json", lambda manifest: manifest.update(points=points))
    for words in (("report", finished), ("sweep", sweep_file, "--out", finished)):
        status, _, err = say(*words)
        assert status == 2 and "manifest.json: This file is damaged" in err


def flip_a_byte(folder):
    path = sorted(folder.glob("policies/*.npz"))[0]
    data = bytearray(before := path.read_bytes())
    data[len(data) // 8] ^= 1
    path.write_bytes(data)
    return path, before


def test_a_sweep_redoes_a_policy_corrupted_at_the_same_size(finished, sweep):
    path, before = flip_a_byte(finished)
    assert sweep(finished).ran == 1 and len(path.read_bytes()) == len(before)
    assert jaxpoac.load_policy(path).probs.shape == (3, 2, 4)


def test_overwriting_keeps_a_files_mode(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    with atomic_write(path, overwrite=True) as file:
        file.write(b"new")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and path.read_bytes() == b"new"


def test_a_folder_is_locked_without_fcntl(tmp_path):
    code = """
import pathlib, sys
sys.modules["fcntl"] = None
from jaxpoac.formats.files import InputError, locked
with locked(folder := pathlib.Path(sys.argv[1])):
    try:
        locked(folder).__enter__()
    except InputError as error:
        print(error)
"""
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path], capture_output=True, text=True, cwd=root
    )
    assert "in use" in done.stdout and not list(tmp_path.iterdir()), done.stderr

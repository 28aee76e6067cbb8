"""One run on several devices."""

import json
import os
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.sharding import Devices
from jaxpoac.formats.archives import read_arrays
from tests.sweep.test_devices import cluster, facts, port  # noqa: F401

pytestmark = pytest.mark.usefixtures("quick_compilation")
ROOT = Path(__file__).parents[2]
RUN = ["learn", "lock:horizon=2", "--method", "ppo", "--memory", 0, "--width", 4, "--epochs", 1]
RUN += ["--rollout-length", 8, "--steps", "20k", "--json"]


@pytest.fixture
def start():
    started = []

    def run(devices, *words):
        own = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(ROOT)}
        own["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        words = [sys.executable, *map(str, words)]
        started.append(subprocess.Popen(words, env=os.environ | own, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()


def mock_devices(monkeypatch, *processes):
    found = [
        types.SimpleNamespace(platform="gpu", process_index=own, id=index)
        for index, own in enumerate(processes)
    ]
    monkeypatch.setattr(jax, "devices", lambda: found)


def test_two_devices_halve_the_work_and_reach_the_state_of_one(start):
    found = facts(start(2, "-m", "tests.sweep.two_devices"))
    assert {name: gap for name, gap in found["gaps"].items() if not gap < 0.01} == {}
    whole, halves = found["products"]
    for phase in ("memory", "acting", "bonus", "targets", "gradients"):
        assert 0 < halves[phase] <= 0.55 * whole[phase], phase
    assert found["divided"] and all(name.startswith("collection/") for name in found["divided"])


def test_a_process_dies_and_one_device_finishes_the_run(start, say, tmp_path, port):  # noqa: F811
    (tmp_path / "dying.py").write_text(
        "import os, pathlib, signal\n"
        "def kill(record):\n"
        "    if record['round'] == 5:\n"
        f"        os.kill(int(pathlib.Path(r'{tmp_path}', 'pid').read_text()), signal.SIGKILL)\n"
    )
    out, flags = tmp_path / "run", ["--callback", f"{tmp_path}/dying.py:kill"]
    flags += ["--out", out, "--checkpoint-seconds", 0]
    pair = [start(1, "-m", "jaxpoac", *RUN, *flags, *cluster(index, port)) for index in range(2)]
    (tmp_path / "pid").write_text(str(pair[1].pid))
    _, errors = pair[1].communicate(timeout=300)
    assert pair[1].returncode == -9, errors
    # The other may notice only once its coordinator misses the heartbeats.
    pair[0].kill()
    pair[0].wait()
    (checkpoint,) = out.glob("checkpoint-*.npz")
    played = int(read_arrays(checkpoint)["round"])

    records = []
    for folder in (out, tmp_path / "alone"):
        status, _, errors = say(*RUN, "--out", folder)
        assert status == 0 and "Damaged" not in errors, errors
        records.append(json.loads((folder / "run.json").read_text())["rounds"])
    assert 0 < played < len(records[0]["env_steps"])
    assert records[0]["env_steps"] == records[1]["env_steps"]
    for name in ("measured_return", "value_loss", "grad_norm"):
        resumed, alone = (np.array(own[name][: played + 3], float) for own in records)
        np.testing.assert_allclose(resumed, alone, rtol=1e-3, atol=1e-6)


def test_each_process_supplies_equally_many(monkeypatch):
    mock_devices(monkeypatch, 0, 0, 0, 1, 1, 1)
    assert [device.id for device in Devices.first(4).members] == [0, 1, 3, 4]
    with pytest.raises(jaxpoac.InputError, match="`devices` is 3, which the 2 processes"):
        Devices.first(3)


def test_a_batch_that_the_devices_do_not_divide_is_refused(monkeypatch):
    env = jaxpoac.load("lock:horizon=2")
    mock_devices(monkeypatch, 0, 0, 0)
    with pytest.raises(jaxpoac.InputError, match="`devices` is 3, and must divide `batch`, which"):
        jaxpoac.ppo(env, memory=0, batch=16, devices=3)
    assert jaxpoac.ppo(env, memory=0, devices=3).batch == 48


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--devices 999", "--devices is 999, but JAX sees only"),
        ("--devices 0", "--devices must be a whole number from 1"),
        ("--devices 1 --method ucbvi", "--devices has no effect with --method ucbvi"),
        ("--devices 2 --processes 2", "go together"),
    ],
)
def test_bad_devices_are_refused_by_name(flags, cause, say, tmp_path):
    status, _, errors = say("learn", "lock:horizon=2", *flags.split(), "--out", tmp_path / "run")
    assert status == 2 and cause in errors and not (tmp_path / "run").exists()


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_rows_keep_each_devices_steps_together_and_fold_back(count, monkeypatch):
    monkeypatch.setattr(Devices, "divided", lambda self, tree, axis=0: tree)
    devices, steps = Devices((None,) * count), np.arange(5 * 6 * 2).reshape(5, 6, 2)
    rows = devices.rows(steps)
    np.testing.assert_array_equal(devices.steps(rows, 6), steps)
    if 6 % count == 0:
        for own, share in zip(np.split(rows, count), np.split(steps, count, axis=1), strict=True):
            np.testing.assert_array_equal(own, share.reshape(-1, 2))

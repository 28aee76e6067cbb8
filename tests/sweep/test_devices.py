import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from jaxpoac.formats.policies.files import load_policy
from jaxpoac.sweep import load_sweep


@pytest.fixture
def start(sweep_file):
    """Start `jaxpoac sweep` as a process with so many CPU devices."""
    started = []

    def run(out, devices, *flags):
        own = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        env = os.environ | own | {"PYTHONPATH": str(Path(__file__).parents[2])}
        words = [sys.executable, "-m", "jaxpoac", "sweep", sweep_file, "--out", out, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([*words, *map(str, flags)], env=env, text=True, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()


def facts(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return json.loads(out)


def assert_same_results(folder, undisturbed):
    """The same policies and values. One device and several may round a mean differently."""
    found, expected = load_sweep(folder), load_sweep(undisturbed)
    assert len((folder / "results.csv").read_text().splitlines()) == 10
    for row, other in zip(found.rows, expected.rows, strict=True):
        assert row == pytest.approx(other, nan_ok=True) and row["value"] == other["value"]
        paths = (place / "policies" / f"{row['run']}.npz" for place in (folder, undisturbed))
        np.testing.assert_array_equal(*(load_policy(path).probs for path in paths))
        for name, curve in found.curves[row["run"]].items():
            np.testing.assert_allclose(curve, expected.curves[row["run"]][name], rtol=1e-6)


def cluster(process_id, port):
    return "--coordinator", f"127.0.0.1:{port}", "--processes", 2, "--process-id", process_id


@pytest.fixture
def port():
    # The processes find each other by this machine's name.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("this machine's name is not a loopback address")
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_four_devices_agree_with_one_through_kills(start, undisturbed, tmp_path):
    flags, delays = ("--runs-per-batch", 4, "--checkpoint-seconds", 0), random.Random(0)
    for awaited in ("checkpoints", "policies"):
        process = start(tmp_path, 4, *flags)
        while process.poll() is None and not list(tmp_path.glob(f"{awaited}/*.npz")):
            time.sleep(0.001)
        time.sleep(delays.uniform(0, 0.005))
        process.kill()
        assert process.wait() == -9
    summary = facts(start(tmp_path, 4, *flags))
    assert summary["ran"] + summary["reused"] == 9
    assert load_sweep(tmp_path).manifest["launches"][0]["devices"] == 4
    assert_same_results(tmp_path, undisturbed)
    assert not list(tmp_path.rglob(".*"))


def test_two_processes_resume_what_one_began(start, interrupt, undisturbed, tmp_path, port):
    folders = [interrupt(tmp_path / "first", done=2), tmp_path / "second"]
    pair = [
        start(folder, 2, *cluster(index, port), "--checkpoint-seconds", 0)
        for index, folder in enumerate(folders)
    ]
    for summary in map(facts, pair):
        assert (summary["ran"], summary["reused"], summary["resumed"]) == (7, 2, 2)
    launch = load_sweep(folders[0]).manifest["launches"][-1]
    assert (launch["devices"], launch["processes"]) == (4, 2) and not folders[1].exists()
    assert_same_results(folders[0], undisturbed)


def test_a_refusal_reaches_every_process(start, tmp_path, port):
    (tmp_path / "mine.txt").write_text("kept")
    for process in [start(tmp_path, 2, *cluster(index, port)) for index in range(2)]:
        _, err = process.communicate(timeout=300)
        assert process.returncode == 2 and "holds no sweep" in err


def test_sigterm_to_one_process_saves_and_stops_both(start, tmp_path, port):
    flags = "--checkpoint-seconds", 1e6
    pair = [start(tmp_path, 2, *cluster(index, port), *flags) for index in range(2)]
    while pair[0].poll() is None and not (tmp_path / "results.csv").exists():
        time.sleep(0.01)
    pair[1].terminate()
    for process in pair:
        _, err = process.communicate(timeout=300)
        assert process.returncode == 143 and "saved" in err
    assert list(tmp_path.glob("checkpoints/*.npz"))

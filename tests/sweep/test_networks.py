"""The actor-critic and PPO through the commands that every learner shares."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from jaxpoac.envs.users.code import find_module
from jaxpoac.formats.runs.sweep_folders import DIAGNOSTICS
from jaxpoac.sweep import load_sweep, preview_sweep, run_sweep, write_report

pytestmark = pytest.mark.usefixtures("quick_compilation")
SETTINGS = {"env": "t-maze:length=1", "method": "ppo", "steps": 8000, "batch": 8, "width": 16}
SETTINGS |= {"rollout_length": 32, "learning_rate": [0.0, 0.003]}


def test_two_methods_over_real_settings_take_two_compilations():
    axes = {"learning_rate": [1e-3, 3e-3], "gamma": [0.9, 1], "gae_lambda": [0.5, 0.95]}
    found = preview_sweep({"env": "tiger", "method": ["actor-critic", "ppo"], "seeds": 2} | axes)
    assert (found["runs"], found["compilations"]) == (32, 2)


def test_a_sweep_resumes_records_diagnostics_and_reports_them(tmp_path):
    def stop(done, total):
        if done > 0.2:
            raise KeyboardInterrupt

    records = []
    run_sweep(SETTINGS, tmp_path / "whole", callback=records.append)
    with pytest.raises(KeyboardInterrupt):
        run_sweep(SETTINGS, tmp_path / "cut", checkpoint_seconds=0, progress=stop)
    assert run_sweep(SETTINGS, tmp_path / "cut").resumed == 2
    whole, cut = (load_sweep(tmp_path / name) for name in ("whole", "cut"))
    np.testing.assert_equal(cut.curves, whole.curves)
    np.testing.assert_equal(cut.rows, whole.rows)

    still, learning = (whole.curves[row["run"]] for row in whole.rows)
    assert whole.rows[0]["value"] < 0.6 and whole.rows[1]["value"] == 1
    assert still["entropy"][:20] == pytest.approx(np.log(4)) and learning["entropy"][20] < 0.5
    assert still["approx_kl"][:20].max() < 1e-9 < learning["approx_kl"][:20].min()
    assert (still["episode_length"][:20] == 2).all() and records[1].keys() >= {*DIAGNOSTICS}
    assert "diagnostics.png" in [path.name for path in write_report(tmp_path / "whole").files]


def test_a_run_starts_from_a_saved_one_and_logs_to_tensorboard(say, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("board.py").write_text(re.search(r"# board.py\n.*?(?=```)", page, re.DOTALL)[0])
    saved = Path(__file__).parents[1] / "fixtures" / "format-2" / "run"
    learn = "learn", "t-maze:length=1", "--steps", "5k", "--batch", 8, "--init", saved
    status, _, error = say(*learn)
    assert status == 2 and "has attention off, but this learner has on" in error

    frozen = "--attention", "off", "--learning-rate", 0, "--callback", "board.py:log", "--json"
    assert json.loads(say(*learn, *frozen)[1])["value"] == 1
    find_module("board.py").writers["seed-0"].close()
    (file,) = Path("logs").rglob("events.*")
    data, found = file.read_bytes(), {}
    while data:
        size = int.from_bytes(data[:8], "little")
        event, data = events.Event.FromString(data[12 : 12 + size]), data[16 + size :]
        found |= {(own.tag, event.step): own.simple_value for own in event.summary.value}
    assert found["episode_length", 256] == 2 and found["measured_return", 256] > 0.8


def test_the_tensorboard_example_logs_many_runs_with_few_files_open(tmp_path, monkeypatch):
    pytest.importorskip("tensorboardX")
    if not Path("/proc/self/fd").is_dir():
        pytest.skip("Open files are counted in /proc")
    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    board, before = {}, len(os.listdir("/proc/self/fd"))
    exec(re.search(r"# board.py\n.*?(?=```)", page, re.DOTALL)[0], board)
    for index, run in enumerate([*range(200), 0]):
        board["log"]({"run": run, "seed": 0, "round": index, "env_steps": 1, "entropy": 0.5})
    assert len(os.listdir("/proc/self/fd")) - before <= 3 * 64 + 8
    for writer in board["writers"].values():
        writer.close()
    assert len(list(Path("logs").rglob("events.*"))) == 201

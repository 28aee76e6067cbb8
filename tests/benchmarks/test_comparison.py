import json
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.comparison import launch, picture, plan, worker
from benchmarks.comparison.__main__ import main


@pytest.fixture
def calls(monkeypatch):
    """Stands in for the workers. Bonus 0.1 has the best mean, and 0.3 the best single seed."""
    values = {0.1: [0.5, 0.7], 0.3: [0.0, 1.0]}
    made = []

    def results(method, stage, jobs):
        for job in jobs:
            made.append((method.title, stage, job))
            if stage == "time":
                yield {"compile_seconds": 2.0, "run_seconds": 0.5, "peak_bytes": 3e8}, 4.0
                continue
            curve = worker.thinned_curve(np.array([10, 20]), np.array([0.0, 0.5]))
            yield (
                [
                    run
                    | {"value": values.get(run["setting"].get("bonus"), [0, 0])[run["seed"]]}
                    | {"env_steps": 20, "curve": curve}
                    for run in job["runs"]
                ],
                1.0,
            )

    monkeypatch.setattr(launch, "results", results)
    monkeypatch.setattr(picture, "draw", lambda summary, path: None)
    return made


def compare(folder, flags):
    main(["--out", str(folder), "--seeds", "2", *flags.split()])
    return json.loads((folder / "comparison.json").read_text())


def test_ucbvi_opens_five_step_locks_through_the_whole_command(tmp_path):
    task = compare(tmp_path, "--tasks lock-5 --methods ucbvi --no-timing")["tasks"]["lock-5"]
    assert task["uniform_value"] == pytest.approx(4**-5)
    assert task["reference_value"] == pytest.approx(1)
    assert task["methods"]["ucbvi"]["values"] == pytest.approx([1, 1])
    assert max(task["methods"]["ucbvi"]["env_steps"]) <= 50_000
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_the_setting_with_the_best_mean_is_reported_and_timed(tmp_path, calls, capsys):
    summary = compare(tmp_path, "--tasks lock-5 lock-20 --methods ucbvi")
    assert summary["format_version"] == 1
    # The long lock comes first, so that the peak memory is its own.
    first_timed = next(job for _, stage, job in calls if stage == "time")
    assert first_timed["runs"] == [
        {"env": "lock:horizon=20,noise=0.3,seed=0", "seed": 0, "setting": {"bonus": 0.1}}
    ]
    tables = capsys.readouterr().out
    assert tables == (tmp_path / "comparison.md").read_text()
    assert "| `lock:horizon=5` | 0 | 50,000 | 1.00 | not run | 0.60 (0.50 to 0.70) |" in tables
    assert "| 5-step lock | not run | 2.5 (2.0) |" in tables
    assert "| UCBVI | 20 | 4.0 | 0.30 |" in tables


def test_only_what_is_missing_stale_or_asked_for_is_redone(tmp_path, calls, monkeypatch):
    def work(flags):
        calls.clear()
        summary = compare(tmp_path, f"--tasks lock-5 {flags}")
        assert list(summary["tasks"]["lock-5"]["methods"]) == ["linear", "ucbvi"]
        return [(title.split()[-1], stage) for title, stage, _ in calls]

    both = "--methods linear ucbvi"
    assert work(f"{both} --no-timing") == [("linear", "learn"), ("UCBVI", "learn")]
    assert work(both) == [("linear", "time"), ("UCBVI", "time")]
    assert work(both) == []
    assert work("--methods ucbvi --retime") == [("UCBVI", "time")]
    assert work("--methods linear --relearn") == [("linear", "learn"), ("linear", "time")]
    monkeypatch.setitem(plan.TASKS, "lock-5", plan.TASKS["lock-5"]._replace(steps=60_000))
    assert work(f"{both} --no-timing") == [("linear", "learn"), ("UCBVI", "learn")]


def test_a_worker_that_fails_is_an_error(monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    with pytest.raises((subprocess.CalledProcessError, BrokenPipeError)):
        list(launch.results(plan.METHODS["linear"], "learn", [{}]))


@pytest.mark.parametrize("flags", ["--seeds 0", "--tasks lock-6", "--retime --no-timing"])
def test_bad_flags_are_named(tmp_path, flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        compare(tmp_path, flags)
    assert flags.split()[0] in capsys.readouterr().err.splitlines()[-1]


@given(st.integers(1, 500))
def test_a_thinned_curve_keeps_its_end_and_its_area(rounds):
    returns = np.random.default_rng(rounds).random(rounds)
    curve = worker.thinned_curve(7 * np.arange(1, rounds + 1), returns)
    assert curve["steps"][-1] == 7 * rounds
    widths = np.diff(curve["steps"], prepend=0) / 7
    assert widths @ curve["return"] / rounds == pytest.approx(returns.mean(), abs=1e-4)
    seconds = picture.curve_seconds(curve, {"compile_seconds": 3, "run_seconds": 2})
    np.testing.assert_allclose(seconds, 3 + 2 * np.cumsum(widths) / rounds, atol=1e-3)

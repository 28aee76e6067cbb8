import dataclasses
import json
from unittest.mock import Mock

import jax
import numpy as np
import pytest

from jaxpoac.formats.loading import load
from jaxpoac.formats.models.files import save_model
from jaxpoac.formats.runs.folders import read_record
from jaxpoac.runs.engines.batch import CompiledBatch
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare

pytestmark = pytest.mark.usefixtures("quick_compilation")
# Every grid run here has the same shapes, so they share one compilation.
LOCK = "lock:horizon=3"
GRID = ("learn", LOCK, "--steps", "20k", "--variants", 4)


@pytest.fixture
def candidates(tmp_path):
    folder = tmp_path / "candidates"
    folder.mkdir()
    for seed in range(4):
        save_model(load(f"{LOCK},seed={seed}"), folder / f"{seed}.npz")
    (folder / "notes.txt").write_text("not a model")
    (folder / "._0.npz").write_text("nor this")
    return folder


def test_a_run_is_learned_saved_and_evaluated(ask, tmp_path):
    facts = ask(*GRID, "--out", tmp_path / "run")
    assert (facts["value"], facts["status"], facts["model_used"]) == (1, "ok", True)
    assert facts["uniform_value"] == pytest.approx(4**-3)
    assert facts["reference_value"] == facts["best_in_grid"] == 1
    assert 15_000 < facts["env_steps"] <= 20_000 and facts["seconds"] > 0
    assert ask("evaluate", LOCK, tmp_path / "run")["value"] == 1
    with np.load(tmp_path / "run" / "policy.npz") as saved:
        assert saved["probs"].shape == (3, 2, 4)

    record = json.loads((tmp_path / "run" / "run.json").read_text(), parse_constant=pytest.fail)
    assert record["settings"] == facts.pop("settings") and record["summary"] == facts
    assert record["rounds"]["env_steps"][-1] == facts["env_steps"]


def test_recorded_settings_repeat_the_run_in_python(ask, tmp_path):
    settings = ask(*GRID, "--seed", 2**32 - 1, "--out", tmp_path / "run")["settings"]
    key = jax.random.key(np.uint32(settings.pop("seed")))
    learner = prepare(Settings(**settings)).learner
    history = learner.advance(learner.init(key), learner.rounds).history
    saved = json.loads((tmp_path / "run" / "run.json").read_text())["rounds"]
    np.testing.assert_array_equal(np.float32(saved["survivors"]), history.survivors)
    np.testing.assert_array_equal(np.float32(saved["measured_return"]), history.measured_return)


def test_the_summary_says_whether_the_model_was_used(say, candidates):
    status, out, err = say(*GRID)
    assert status == 0 and "the model was used" in out and "Pairs surviving" in out
    assert "looks-alive" in out and "Round" in err
    status, out, _ = say(*GRID[:4], "--candidates", candidates)
    assert status == 0 and "1 (exact)" in out and "the model was used" not in out


def test_an_unfit_candidate_is_named(say, candidates):
    save_model(load("tiger"), candidates / "stray.pomdp")
    status, _, err = say("learn", LOCK, "--candidates", candidates)
    assert status == 2 and "stray.pomdp: This candidate has actions 3" in err


def test_a_full_folder_is_refused_before_the_run(say, ask, tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    status, _, err = say(*GRID, "--out", tmp_path)
    assert status == 2 and "--overwrite" in err and "Round" not in err
    ask(*GRID, "--out", tmp_path, "--overwrite")
    assert (tmp_path / "mine.txt").read_text() == "kept" and (tmp_path / "policy.npz").exists()


@pytest.mark.parametrize(
    ("shift", "exit_status", "label"),
    [(50, 0, "empty-feasible-set"), (1e39, 1, "nonfinite-reward")],
)
def test_only_a_misbehaving_environment_exits_1(
    say, candidates, monkeypatch, shift, exit_status, label
):
    def shifted(env, **options):
        model = load(env, **options)
        return dataclasses.replace(model, reward=model.reward + (shift if env == LOCK else 0))

    monkeypatch.setattr("jaxpoac.runs.methods.load", shifted)
    with np.errstate(over="ignore"):
        status, out, _ = say(*GRID[:4], "--candidates", candidates, "--json")
    assert (status, json.loads(out, parse_constant=pytest.fail)["status"]) == (exit_status, label)


def test_flags_override_what_a_task_needs():
    settings = Settings("t-maze:length=1", variants=2)
    assert prepare(settings).settings.memory == 1
    assert prepare(dataclasses.replace(settings, memory=0)).settings.memory == 0


def test_by_default_a_lock_is_learned_without_its_model(ask):
    facts = ask("learn", LOCK, "--steps", "30k")
    assert facts["value"] > 0.95
    assert (facts["settings"]["search"], facts["model_used"]) == ("linear", False)


def test_the_baseline_takes_only_its_own_settings(say):
    settings = prepare(Settings(LOCK, method="UCBVI")).settings
    assert (settings.method, settings.search, settings.radius) == ("ucbvi", None, None)
    status, _, err = say("learn", LOCK, "--method", "ucbvi", "--search", "grid")
    assert status == 2 and "--search has no effect with --method ucbvi" in err


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_run_goes_on(say, ask, tmp_path, monkeypatch, caplog, damaged):
    advance, starts = CompiledBatch.advance, []

    def interrupted_once(batch, count):
        starts.append(batch.round)
        if len(starts) == 2:
            raise KeyboardInterrupt
        advance(batch, count)

    ask(*GRID, "--out", tmp_path / "whole")
    monkeypatch.setattr(CompiledBatch, "advance", interrupted_once)
    out = ("--out", tmp_path / "cut")
    assert say(*GRID, *out, "--checkpoint-seconds", 0)[0] == 130
    assert "--overwrite" in say(*GRID, *out, "--seed", 1)[2]
    (checkpoint,) = (tmp_path / "cut").iterdir()
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    ask(*GRID, *out)
    assert starts[2] == (0 if damaged else 1) and (checkpoint.name in caplog.text) == damaged
    whole, cut = (read_record(tmp_path / name / "run.json") for name in ("whole", "cut"))
    assert cut["rounds"] == whole["rounds"]
    assert sorted(path.name for path in (tmp_path / "cut").iterdir()) == ["policy.npz", "run.json"]


def test_a_finished_run_is_reused_and_never_replaced_unasked(say, ask, tmp_path):
    facts = ask(*GRID, "--out", tmp_path)
    assert ask(*GRID, "--out", tmp_path) == facts and "Reused" in say(*GRID, "--out", tmp_path)[1]
    assert say(*GRID, "--out", tmp_path, "--seed", 1)[0] == 2


def test_an_overwritten_run_cannot_resume_over_its_successor(say, ask, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(CompiledBatch, "advance", Mock(side_effect=KeyboardInterrupt))
        assert say(*GRID, "--out", tmp_path)[0] == 130
    ask(*GRID, "--out", tmp_path, "--seed", 1, "--overwrite")
    assert "--overwrite" in say(*GRID, "--out", tmp_path)[2]

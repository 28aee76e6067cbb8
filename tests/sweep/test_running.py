import csv
import errno
import itertools
import json
import os
import shutil

import jax
import numpy as np
import pytest

from jaxpoac.core.errors import InputError
from jaxpoac.exact.evaluation import value
from jaxpoac.formats.files import locked
from jaxpoac.formats.loading import load
from jaxpoac.formats.models.files import save_model
from jaxpoac.formats.policies.files import load_policy
from jaxpoac.learn.provable.public import ucbvi
from jaxpoac.runs.engines import batch
from jaxpoac.sweep import load_sweep, preview_sweep, runner
from jaxpoac.sweep.plan import make_plan
from jaxpoac.sweep.spec import read_spec


def table(folder):
    return (folder / "results.csv").read_text()


def rows(folder):
    return list(csv.DictReader(table(folder).splitlines()))


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def edited(sweep_file, tmp_path, old, new):
    folder = shutil.copytree(sweep_file.parent, tmp_path / "edited")
    text = sweep_file.read_text()
    assert old in text
    (folder / "sweep.toml").write_text(text.replace(old, new))
    return folder / "sweep.toml"


def test_each_row_is_the_run_that_the_library_gives(undisturbed):
    saved, env = load_sweep(undisturbed), load("lock:horizon=3,noise=0.3")
    expected = list(itertools.product([0.3, 1.0], [0, 5, 2**32 - 1]))
    for (bonus, seed), row, line in zip(expected, saved.rows, rows(undisturbed), strict=False):
        result = ucbvi(env, steps=3000, bonus=bonus).run(jax.random.key(np.uint32(seed)))
        assert (float(line["bonus"]), int(line["seed"])) == (bonus, seed)
        assert float(line["value"]) == row["value"] == value(env, result.policy)
        assert int(line["env_steps"]) == result.env_steps
        policy = load_policy(undisturbed / "policies" / f"{line['run']}.npz")
        np.testing.assert_array_equal(policy.probs, result.policy.probs)
        curve = saved.curves[row["run"]]["measured_return"]
        np.testing.assert_array_equal(curve, result.history.measured_return)
    assert len({curves["measured_return"].tobytes() for curves in saved.curves.values()}) > 5
    (launch,) = saved.manifest["launches"]
    assert saved.manifest["format_version"] == 4 and launch["versions"]["jax"] == jax.__version__


def test_a_failing_run_gets_its_status_and_spares_its_batch(undisturbed):
    assert [row["status"] for row in rows(undisturbed)] == ["ok"] * 6 + ["nonfinite-reward"] * 3


def test_runs_stepped_together_agree_with_runs_in_turn(sweep, undisturbed, tmp_path):
    sweep(tmp_path, vectorize=True, runs_per_batch=5)
    together, in_turn = load_sweep(tmp_path), load_sweep(undisturbed)
    assert [row["value"] for row in together.rows] == [row["value"] for row in in_turn.rows]
    for run, curves in in_turn.curves.items():
        np.testing.assert_allclose(
            together.curves[run]["measured_return"], curves["measured_return"], atol=1e-6
        )


def test_the_round_stays_a_branch_when_runs_step_together():
    spec = read_spec({"env": "lock:horizon=3", "method": "ucbvi", "steps": 3000, "seeds": 2})
    (group,) = make_plan(spec, None, vectorize=True).groups
    runs = batch.CompiledBatch(group.layout, [run.experiment.learner for run in group.runs], [0, 1])
    traced = batch._advance.jitted.trace(
        group.layout, runs._leaves, runs._state, runs._active, 0, 1
    )
    assert " cond[" in str(traced.jaxpr)


def test_added_seeds_run_alone_and_compile_nothing(sweep, sweep_file, tmp_path):
    # The shared sweep's programs may have been cleared since it ran.
    sweep(finished := tmp_path / "finished")
    before, compiled = rows(finished), batch._advance.jitted._cache_size()
    assert sweep(finished)[:2] == (0, 9)
    assert sweep(finished, edited(sweep_file, tmp_path, "[0, 5,", "[7, 5,"))[:2] == (3, 6)
    assert [row for row in rows(finished) if row["seed"] != "7"] == before
    assert len(rows(finished)) == 12 and batch._advance.jitted._cache_size() == compiled


def test_an_axis_may_grow(sweep, sweep_file, finished, tmp_path):
    assert sweep(finished, edited(sweep_file, tmp_path, "[0.3, 1]", "[2, 0.3, 1.0]"))[:2] == (3, 9)


def test_ctrl_c_keeps_finished_batches_and_the_state(sweep, interrupt, undisturbed, tmp_path):
    interrupt(tmp_path, done=2)
    assert rows(tmp_path) == rows(undisturbed)[:2]
    seen = []
    summary = sweep(tmp_path, progress=lambda done, total: seen.append(done))
    assert summary[:3] == (7, 2, 2) and table(tmp_path) == table(undisturbed)
    # A batch that began afresh would first report one round.
    assert seen[1] > 2 + 2 / int(rows(tmp_path)[0]["rounds"])
    assert not list((tmp_path / "checkpoints").iterdir())


def test_a_disk_that_fills_at_any_write_loses_nothing(sweep, undisturbed, tmp_path, monkeypatch):
    replace = os.replace
    for last in range(1, 11):
        writes = itertools.count(1)

        def filling(source, target, writes=writes, last=last):
            if next(writes) >= last:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            replace(source, target)

        with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
            patch.setattr(os, "replace", filling)
            sweep(tmp_path / str(last), checkpoint_seconds=0)
        sweep(tmp_path / str(last))
        assert table(tmp_path / str(last)) == table(undisturbed)


@pytest.mark.parametrize(("kind", "ran"), [("checkpoints", 7), ("batches", 9), ("policies", 8)])
def test_a_damaged_file_is_named_and_redone(
    sweep, interrupt, undisturbed, tmp_path, caplog, kind, ran
):
    damaged = next((interrupt(tmp_path, done=2) / kind).iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-40])
    damaged.with_name("notes.txt").write_text("kept")
    summary = sweep(tmp_path)
    assert damaged.with_name("notes.txt").exists()
    assert (summary.ran, summary.resumed) == (ran, 0 if kind == "checkpoints" else 2)
    assert str(damaged) in caplog.text and table(tmp_path) == table(undisturbed)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"3k"', '"3001"', "steps was 3000 and is now 3001"), ("[0.3, 1]", "1", "left out")],
)
def test_other_settings_are_refused_untouched(
    sweep, sweep_file, finished, tmp_path, old, new, cause
):
    before = snapshot(finished)
    with pytest.raises(InputError, match=f"different settings.*{cause}"):
        sweep(finished, edited(sweep_file, tmp_path, old, new))
    assert snapshot(finished) == before


def test_a_model_is_known_by_its_contents(sweep, sweep_file, finished, tmp_path):
    moved = edited(sweep_file, tmp_path, "horizon=3,noise=0.3", "noise=.30, horizon=3")
    assert sweep(finished, moved).ran == 0
    save_model(load("lock:horizon=3"), moved.parent / "overflowing.npz", overwrite=True)
    with pytest.raises(InputError, match="env was a file with digest"):
        sweep(finished, moved)


def test_a_folder_in_use_or_of_other_files_is_refused_untouched(sweep, finished):
    with locked(finished):
        before = snapshot(finished)
        with pytest.raises(InputError, match="in use"):
            sweep(finished)
        with pytest.raises(InputError, match="holds no sweep"):
            sweep(finished / "policies")
        assert snapshot(finished) == before
    (finished / "manifest.json").write_text("{")
    with pytest.raises(InputError, match=r"manifest\.json: This file is damaged"):
        sweep(finished)


def test_a_batch_from_another_sweep_is_named(finished):
    manifest = json.loads((finished / "manifest.json").read_text())
    manifest["points"].popitem()
    (finished / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"\.npz: This file belongs to another sweep"):
        load_sweep(finished)


def test_a_dry_run_counts_and_writes_nothing(say, sweep_file, interrupt, tmp_path):
    before = snapshot(interrupt(tmp_path, done=2))
    status, out, _ = say("sweep", sweep_file, "--out", tmp_path, "--dry-run", "--json")
    facts = json.loads(out)
    assert (status, facts["runs"], facts["to_run"], facts["compilations"]) == (0, 9, 7, 1)
    assert "9 to do, of 9" in say("sweep", sweep_file, "--dry-run")[1]
    assert snapshot(tmp_path) == before


def test_only_shapes_need_compilations_and_batches_fit_the_memory(monkeypatch):
    sweep = {"env": "lock", "method": "ucbvi", "steps": "20k", "seeds": 20, "memory": [0, 1]}
    sweep |= {"bonus": np.array([0.5, 2]), "task": {"noise": (0.1, 0.2), "seed": "run"}}
    ample = preview_sweep(sweep)
    assert (ample["runs"], ample["compilations"]) == (160, 2)
    limit = ample["bytes_per_device"] * 0.6
    monkeypatch.setenv("JAXPOAC_MEMORY_GB", str(limit / 1e9))
    tight = preview_sweep(sweep)
    assert tight["bytes_per_device"] <= limit
    assert tight["groups"][1]["batches"] > ample["groups"][1]["batches"]


@pytest.mark.parametrize(("left", "drops"), [(4, [0, 1, 2, 3]), (3, [0, 0, 0])])
def test_programs_are_dropped_between_many_shapes(left, drops, monkeypatch):
    sweep = {"env": "lock:horizon=2", "method": "ucbvi", "steps": [2000, 3000, 4000, 5000]}
    plan, dropped = make_plan(read_spec(sweep), None, None), []
    monkeypatch.setattr(jax, "clear_caches", lambda: dropped.append(True))
    starts = {group.runs[0].name: 0 for group in plan.groups[-left:]}
    assert [len(dropped) for _ in runner._batches(plan, starts)] == drops

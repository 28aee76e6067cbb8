"""Budgets past 2³¹ steps, and batches that followed another machine."""

import json

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.formats.runs.checkpoints import save_checkpoint
from jaxpoac.formats.runs.sweep_folders import CHECKPOINTS, batch_file
from jaxpoac.learn.actor_critic import builder as actor_critic
from jaxpoac.learn.counters import WideCount
from jaxpoac.learn.history import HistoryRows
from jaxpoac.report.summaries import summarise
from jaxpoac.runs import costs
from jaxpoac.runs.engines.batch import CompiledBatch
from jaxpoac.runs.experiment import Saved, Settings
from jaxpoac.runs.identity import digest, identity
from jaxpoac.runs.methods import prepare
from jaxpoac.runs.single import saved_batches
from jaxpoac.sweep import load_sweep, run_sweep
from jaxpoac.sweep.plan import make_plan
from jaxpoac.sweep.spec import read_spec

pytestmark = pytest.mark.usefixtures("quick_compilation")
SMALL = {"env": "lock:horizon=2", "method": "ppo", "memory": 0, "width": 4}


def test_a_sweep_of_ten_billion_steps_passes_a_dry_run(say, tmp_path):
    (tmp_path / "long.toml").write_text('env = "lock:horizon=2"\nsteps = 1e10\nseeds = 2\n')
    status, out, err = say("sweep", tmp_path / "long.toml", "--dry-run", "--json")
    assert status == 0, err
    assert json.loads(out)["runs"] == 2 and json.loads(out)["bytes_per_device"] < 1e8


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"steps": 10**15 + 1}, "steps must be a whole number"),
        ({"steps": 10**15}, "rounds; the limit is"),
        ({"steps": 10**12}, "gradient steps"),
    ],
)
def test_a_budget_that_would_wrap_a_counter_is_refused(settings, cause):
    with pytest.raises(jaxpoac.InputError, match=cause):
        prepare(Settings(**SMALL, **settings))


def test_a_run_counts_across_two_to_the_31_and_is_stored(tmp_path):
    """A checkpoint stands for all but the last rounds, so the run is resumed and finished."""
    sweep = SMALL | {"steps": 2**31 + 10**8}
    (group,) = make_plan(read_spec(sweep), None, None).groups
    (run,), learner = group.runs, group.runs[0].experiment.learner
    budget, rows = learner.budget, HistoryRows.of(learner.budget)
    each, start = budget.measured * 128, learner.rounds - 3 * rows.stride
    before = 2**31 - rows.stride * each - 1
    state = CompiledBatch(group.layout, [learner], [0]).state()
    counted = WideCount(np.zeros(1, np.uint32), np.uint32([before]))
    state = state._replace(round=np.int32([start]), env_steps=counted)

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_sweep(sweep, tmp_path, progress=stop)
    save_checkpoint(tmp_path / CHECKPOINTS / batch_file([run.name]), {run.name: "2"}, start, state)
    records = []
    assert run_sweep(sweep, tmp_path, callback=records.append).resumed == 1

    saved = load_sweep(tmp_path)
    (row,), steps = saved.rows, saved.curves[run.name]["env_steps"]
    assert row["env_steps"] == steps[-1] == before + 3 * rows.stride * each > 2**31
    assert row["status"] == "ok" and np.isfinite(row["estimate"])
    assert len(steps) == rows.total < 11_000 < 10**6 < learner.rounds
    assert [own["env_steps"] for own in records] == steps[steps > 0].tolist()
    assert records[0]["env_steps"] < 2**31 and records[-1]["round"] == learner.rounds - 1
    assert all(own["env_steps"] == before + (own["round"] + 1 - start) * each for own in records)
    assert not summarise(saved)[0].steps.any(), "Rounds that measure are in the learning curve."


@pytest.fixture
def on_a_card(monkeypatch):
    def built(function):
        with monkeypatch.context() as patch:
            patch.setattr(actor_critic, "accelerator_room", lambda: 48e9)
            return function()

    return built


def test_a_run_keeps_the_batch_that_an_accelerator_chose(on_a_card, tmp_path):
    given = Settings(**SMALL, steps=10**8)
    begun = on_a_card(lambda: prepare(given))
    assert (begun.settings.batch, prepare(given).settings.batch) == (256, 16)
    name = digest(identity(begun))
    state = jax.tree.map(
        lambda x: np.zeros((1, *x.shape), x.dtype), costs.state_shapes(begun.learner)
    )
    save_checkpoint(tmp_path / f"checkpoint-{name}-0.npz", {name: "2"}, 0, state)
    saved = Saved(lambda own: digest(identity(own)) == name, saved_batches(tmp_path))
    assert prepare(given, saved).settings == begun.settings
    assert prepare(Settings(**SMALL, steps=10**8, gamma=0.5), saved).settings.batch == 16


def test_a_sweep_keeps_it_too_but_not_one_that_it_names(on_a_card, monkeypatch):
    monkeypatch.setattr(costs, "round_program", lambda _: jax.make_jaxpr(lambda: 0)().jaxpr)

    def batches(cases, saved=None):
        spec = read_spec(SMALL | {"steps": 10**8, "case": cases})
        points = make_plan(spec, None, None, saved).manifest["points"]
        return {name: point["settings"]["batch"] for name, point in points.items()}

    begun = on_a_card(lambda: batches([{}]))
    assert list(begun.values()) == [256] and batches([{}], begun) == begun
    assert list(batches([{}, {"batch": 256}], begun).values()) == [16, 256]

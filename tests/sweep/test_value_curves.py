import json

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.cli.main import main
from jaxpoac.learn.selection.episode_budget import divide_budget
from jaxpoac.runs.experiment import Saved, Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.sweep import load_sweep, run_sweep

pytestmark = pytest.mark.usefixtures("quick_compilation")
TASK = "lock:horizon=3"


def test_a_curve_holds_the_exact_value_of_stopping_there_across_a_resume(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    settings = {"env": TASK, "method": "ucbvi", "batch": 4, "rounds": 40}

    def stop(done, total):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_sweep(settings, tmp_path / "sweep", checkpoint_seconds=0, progress=stop)
    assert run_sweep(settings, tmp_path / "sweep").resumed == 1
    (curves,) = load_sweep(tmp_path / "sweep").curves.values()
    marks = np.flatnonzero(np.isfinite(curves["policy_value"]))
    assert len(marks) == 16

    model = jaxpoac.load(TASK)
    learner = jaxpoac.ucbvi(model, batch=4, rounds=40)
    first = learner.init(jax.random.key(0))
    stopped = (learner.result(learner.advance(first, mark + 1)).policy for mark in marks)
    expected = [jaxpoac.exact.value(model, policy) for policy in stopped]
    np.testing.assert_allclose(curves["policy_value"][marks], expected, atol=1e-6)
    assert expected[0] < expected[-1]

    flags = f"{TASK} --method ucbvi --batch 4 --rounds 40 --out".split()
    assert main(["learn", *flags, str(tmp_path / "run")]) == 0
    rounds = json.loads((tmp_path / "run" / "run.json").read_text())["rounds"]
    np.testing.assert_allclose(np.float32(rounds["policy_value"]), curves["policy_value"])


def test_saved_work_of_the_first_format_keeps_its_rounds():
    fresh = prepare(Settings("tiger"))
    # The release divides Tiger's default budget so.
    kept = prepare(
        Settings("tiger"),
        Saved(lambda own: (own.settings.batch, own.settings.rounds) == (1052, 95)),
    )
    assert (kept.learner.batch, kept.learner.rounds) == (1052, 95) and fresh.learner.rounds > 300
    old = divide_budget(
        fresh.learner.search, 10, 10**6, None, None, evaluates=True, first_format=True
    )
    assert kept.learner.budget == old

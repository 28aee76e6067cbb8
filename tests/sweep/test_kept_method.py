"""A folder that PROVABLE has begun is not handed to the actor-critic."""

import json

import pytest

from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.sweep import preview_sweep, run_sweep

# Too few steps for a round per step of the horizon.
TASK, STEPS = "lock:horizon=40", 40_000


@pytest.mark.usefixtures("quick_compilation")
def test_learn_and_sweep_keep_the_method_of_their_folder(say, tmp_path):
    assert prepare(Settings(TASK, steps=STEPS)).settings.method == "actor-critic"
    learn = "learn", TASK, "--steps", STEPS, "--out", tmp_path / "run", "--json"
    first = json.loads(say(*learn, "--method", "provable")[1])
    assert json.loads(say(*learn)[1]) == first

    # As a kill would leave the folder.
    (tmp_path / "log.py").write_text("def stop(record):\n    raise RuntimeError\n")
    stopping = "--overwrite", "--callback", f"{tmp_path / 'log.py'}:stop"
    assert say(*learn, "--method", "provable", *stopping)[0] == 2
    assert json.loads(say(*learn)[1]) | {"seconds": 0} == first | {"seconds": 0}

    sweep, out = {"env": TASK, "steps": STEPS, "seeds": 1}, tmp_path / "sweep"
    run_sweep(sweep | {"method": "provable"}, out)
    assert preview_sweep(sweep, out)["to_run"] == 0
    assert run_sweep(sweep, out)[:2] == (0, 1)

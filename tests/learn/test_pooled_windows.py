import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac import exact
from jaxpoac.cli.main import main
from jaxpoac.learn.provable import for_windows as windows
from jaxpoac.runs.costs import state_shapes

pytestmark = pytest.mark.usefixtures("quick_compilation")
STORED = Path(__file__).parents[1] / "fixtures" / "format-1" / "interrupted"


@pytest.fixture
def no_sketch(monkeypatch):
    monkeypatch.setattr(windows, "sketch_for", lambda *_: None)


def test_hundreds_of_observations_take_megabytes():
    learner = jaxpoac.provable(jaxpoac.outside_env(horizon=20, actions=6, observations=500))
    assert learner.search.name == "pooled-windows"
    assert sum(leaf.size for leaf in jax.tree.leaves(state_shapes(learner))) < 3e6


def test_it_crosses_a_corridor_past_a_small_reward(no_sketch):
    # One of four actions goes on, and the others go back to the start.
    states, code = np.arange(16), np.random.default_rng(0).integers(4, size=16)
    transition, reward = np.zeros((16, 4, 16)), np.zeros((16, 4))
    transition[:, :, 0] = 1
    transition[states, code] = np.eye(16)[np.minimum(states + 1, 15)]
    reward[0, code[0] - 1], reward[15, code[15]] = 0.01, 1
    model = jaxpoac.make_tabular(transition, np.eye(16), reward, np.eye(16)[0], horizon=20)
    result = jaxpoac.provable(model, steps=100_000).run(jax.random.key(0))
    assert result.algorithm == "pooled-windows" and exact.value(model, result.policy) == 5


def test_it_takes_over_a_link_regression_of_format_1(no_sketch, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    release = json.loads((STORED / "finished.json").read_text())["linear"]
    out = shutil.copytree(STORED / "linear", tmp_path / "run")
    assert main(["learn", *release["arguments"].split(), "--out", str(out)]) == 0
    record = json.loads((out / "run.json").read_text())
    assert record["summary"]["algorithm_version"] == "1+4"
    played = [source["measured_return"][:6] for source in (record["rounds"], release)]
    np.testing.assert_allclose(*played, rtol=1e-4, atol=1e-6)

"""A run of every search that the release left unfinished goes on where it stopped."""

import json
import re
import shutil
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.cli.main import main
from jaxpoac.formats.runs.checkpoints import load_checkpoint, save_checkpoint
from jaxpoac.runs.costs import state_shapes

pytestmark = pytest.mark.usefixtures("quick_compilation")
STORED = Path(__file__).parents[1] / "fixtures" / "format-1" / "interrupted"
FINISHED = json.loads((STORED / "finished.json").read_text())
SAVED_ROUNDS = 5


@pytest.fixture
def resume(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    return lambda name: main(
        ["learn", *FINISHED[name]["arguments"].split(), "--out", str(tmp_path / "run")]
    )


@pytest.mark.parametrize("name", FINISHED)
def test_it_ends_as_it_did_in_the_release(name, tmp_path, resume):
    if name == "gymnax":
        pytest.importorskip("gymnax")
    shutil.copytree(STORED / name, tmp_path / "run")
    assert resume(name) == 0
    record, release = json.loads((tmp_path / "run" / "run.json").read_text()), FINISHED[name]
    summary = record["summary"]
    assert summary["algorithm_version"] in ("1+2", "1+3", "1+4")
    assert summary["env_steps"] == release["env_steps"]
    assert summary["value"] == pytest.approx(release["value"], abs=0.05)
    # The round after the saved ones depends on the stored policy and key.
    played = [
        source["measured_return"][: SAVED_ROUNDS + 1] for source in (record["rounds"], release)
    ]
    np.testing.assert_allclose(*played, rtol=1e-4, atol=1e-6)


def test_a_population_grid_goes_on_and_is_stored_by_name(tmp_path):
    def population(outputs, seed):
        keys, module = jax.random.split(jax.random.key(seed), 4), nn.Dense(outputs)
        return jaxpoac.Population(
            module, jax.vmap(module.init, (0, None))(keys, np.zeros(3, np.float32))
        )

    env = jaxpoac.load("rich-lock:horizon=2,actions=2,dimensions=3,noise=0.1")
    learner = jaxpoac.provable(
        env, policies=population(2, 0), critics=population(1, 1), radius=10.0, batch=32, rounds=12
    )
    shapes = {"run": state_shapes(learner)}
    saved = load_checkpoint(shutil.copy(STORED / "population-grid.npz", tmp_path), shapes)["run"]
    state = jax.tree.unflatten(jax.tree.structure(shapes["run"]), saved.leaves)
    assert state.search.records.plays.sum() == saved.round == SAVED_ROUNDS
    assert np.isfinite(learner.result(learner.advance(state, 7)).estimate)

    save_checkpoint(tmp_path / "new.npz", {"run": "1+2"}, 5, jax.tree.map(lambda x: x[None], state))
    assert np.load(tmp_path / "new.npz")["state/search/records/plays"].sum() == SAVED_ROUNDS
    again = load_checkpoint(tmp_path / "new.npz", shapes)["run"]
    jax.tree.map(np.testing.assert_array_equal, again, saved._replace(versions="1+2"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"leaf_99": np.zeros(1)}, "another layout"),
        ({"leaf_4": np.zeros((1, 7))}, "another layout.*search/model/outcomes/arrivals"),
        ({"format_version": 99}, "Upgrade jaxpoac"),
    ],
)
def test_another_layout_is_refused_and_kept(change, message, tmp_path, resume, capsys):
    (path,) = shutil.copytree(STORED / "ucbvi", tmp_path / "run").glob("*.npz")
    np.savez(path, **dict(np.load(path)) | change)
    before = path.read_bytes()
    assert resume("ucbvi") == 2
    assert re.search(message, capsys.readouterr().err) and path.read_bytes() == before

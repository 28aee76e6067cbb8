"""Files of formats 3 and 4. Every later version must open them, so they are never rewritten."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import serialization

from jaxpoac import actor_critic, exact, load, load_policy
from jaxpoac.formats.runs.checkpoints import load_checkpoint
from jaxpoac.formats.runs.folders import read_run
from jaxpoac.runs.costs import state_shapes
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare

pytestmark = pytest.mark.usefixtures("quick_compilation")
THIRD, FOURTH = (Path(__file__).parents[1] / "fixtures" / f"format-{n}" for n in (3, 4))
both = pytest.mark.parametrize("folder", [THIRD, FOURTH], ids=lambda folder: folder.name)


def record(folder):
    return json.loads((folder / "record.json").read_text())


@both
@pytest.mark.parametrize("name", record(THIRD)["interrupted"])
def test_a_checkpoint_fits_its_state(folder, name, tmp_path):
    shapes = state_shapes(prepare(Settings(**record(folder)["interrupted"][name])).learner)
    path = Path(shutil.copy(folder / f"{name}-checkpoint.npz", tmp_path))
    saved = load_checkpoint(path, {"run": shapes})["run"]
    state = jax.tree.unflatten(jax.tree.structure(shapes), saved.leaves)
    assert state.round == saved.round == 3 and state.env_steps == state.history.env_steps[2] > 0


def test_a_flax_state_of_format_3_keeps_its_carries_and_gains_a_bias_of_zero():
    with np.load(THIRD / "actor-critic-checkpoint.npz") as file:
        stored = {name[6:]: file[name][0] for name in file if name.startswith("state/")}
    learner = actor_critic(load("t-maze:length=1"), steps=8000, batch=8, width=4, records=True)
    state = serialization.from_state_dict(state_shapes(learner), stored | {"format_version": 3})
    ring = state.collection.cursor.carry.trained["attention"].state
    assert ring.any() and (ring == stored["collection/cursor/carry/recall/ring"]).all()
    assert (
        state.search.variables["network"]["params"]["trunk"]["Dense_0"]["bias"].tolist() == [0] * 4
    )


@both
def test_a_policy_with_every_memory_acts_as_it_did(folder):
    policy, seen = load_policy(folder / "network.npz"), np.array(record(folder)["observations"])
    carry, advance = jax.jit(policy.memory.first)(seen[0]), jax.jit(policy.memory.advance)
    for step, wanted in enumerate(record(folder)["actions"], 1):
        action = policy.act(jax.random.key(step), step, carry)
        assert action.tolist() == wanted
        carry = advance(carry, action, seen[step])


def test_a_graph_an_origin_and_a_measured_run():
    tiger = load("tiger", horizon=4)
    graph = load_policy(FOURTH / "graph.npz", tiger)
    assert exact.value(tiger, graph) == pytest.approx(exact.optimal_value(tiger).value)
    echo = load_policy(FOURTH / "origin.npz")
    assert echo.act(jax.random.key(0), 0, echo.memory.first(np.array([1.7e9 + 3]))).tolist() == [3]
    summary = read_run(FOURTH / "run")["summary"]
    assert summary["value_episodes"] == 64 and summary["standard_error"] > 0

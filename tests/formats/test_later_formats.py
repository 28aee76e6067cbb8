"""Files of formats 3 and 4. Every later version must open them, so they are never rewritten."""

import json
import shutil
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import serialization

from jaxpoac import actor_critic, exact, load, load_policy, outside_env, save_policy
from jaxpoac.core.pytrees import named_leaves
from jaxpoac.core.spaces import Box
from jaxpoac.formats.migrations.format_3 import PARTS
from jaxpoac.formats.runs.checkpoints import load_checkpoint
from jaxpoac.formats.runs.folders import read_run
from jaxpoac.runs.costs import state_shapes
from jaxpoac.runs.experiment import Saved, Settings
from jaxpoac.runs.methods import prepare

pytestmark = pytest.mark.usefixtures("quick_compilation")
THIRD, FOURTH = (Path(__file__).parents[1] / "fixtures" / f"format-{n}" for n in (3, 4))
both = pytest.mark.parametrize("folder", [THIRD, FOURTH], ids=lambda folder: folder.name)


def record(folder):
    return json.loads((folder / "record.json").read_text())


@both
@pytest.mark.parametrize("name", record(THIRD)["interrupted"])
def test_a_checkpoint_fits_its_state(folder, name, tmp_path):
    parts = PARTS if folder == THIRD and name == "actor-critic" else {}
    shapes = state_shapes(prepare(Settings(**record(folder)["interrupted"][name], **parts)).learner)
    path = Path(shutil.copy(folder / f"{name}-checkpoint.npz", tmp_path))
    saved = load_checkpoint(path, {"run": shapes})["run"]
    state = jax.tree.unflatten(jax.tree.structure(shapes), saved.leaves)
    assert state.round == saved.round == 3 and state.env_steps == state.history.env_steps[2] > 0


@pytest.mark.parametrize("begun", [3, 30], ids=["learning", "evaluating"])
@pytest.mark.parametrize("name", ["actor-critic", "ppo"])
def test_a_networks_checkpoint_of_format_3_finishes_under_its_old_name(name, begun, tmp_path):
    arrays = dict(np.load(THIRD / f"{name}-checkpoint.npz"))
    rounds = arrays["state/history/env_steps"].shape[1]
    begun = min(begun, rounds - 1)
    np.savez(tmp_path / "old.npz", **arrays | {"round": begun, "state/round": np.int32([begun])})
    held = PARTS | {"rounds": rounds} | ({"attention": "on"} if name == "actor-critic" else {})
    saved = Saved(lambda own: vars(own.settings).items() >= held.items())
    experiment = prepare(Settings(**record(THIRD)["interrupted"][name]), saved)
    learner, shapes = experiment.learner, state_shapes(experiment.learner)
    assert experiment.settings.rounds == rounds != learner.rounds

    found = load_checkpoint(tmp_path / "old.npz", {"run": shapes})["run"]
    state = jax.tree.unflatten(jax.tree.structure(shapes), found.leaves)
    assert found.round == state.round == min(begun, learner.budget.learning_rounds)
    kernel = state.search.variables["network"]["params"]["last"]["kernel"]
    assert (kernel == arrays["state/search/variables/network/params/last/kernel"][0]).all()
    result = learner.result(learner.advance(state, learner.rounds))
    assert result.status == 0 and np.isfinite(result.estimate) and result.env_steps <= 8000


def test_a_flax_state_of_format_2_with_a_cell_and_real_actions_goes_on():
    actions, rng = Box((2,), (-2.0,), (2.0,)), np.random.default_rng(0)
    env = outside_env(horizon=100, actions=actions, observations=(3,), can_end=True, discount=0.9)
    parts = {"memory": (1, nn.GRUCell(4)), "actor": nn.Dense(8), "optimism": 0}
    learner = actor_critic(env, steps=20_000, batch=16, **parts)
    stored = (THIRD.with_name("format-2") / "state.msgpack").read_bytes()
    state = serialization.from_bytes(learner.init(jax.random.key(0)), stored)
    # It had seen three rounds of standard normal observations.
    np.testing.assert_allclose(state.search.scaler.deviation[:3], 1, atol=0.1)
    shapes = {"observations": (33, 16, 3), "actions": (32, 16, 2), "rewards": (32, 16)}
    answer = {name: rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    state, info = learner._tell_unaudited(state, **answer)
    assert state.round == 4 and state.status == 0 and np.isfinite(info.entropy)


def test_a_flax_state_of_format_3_keeps_its_carries_and_gains_a_bias_of_zero():
    with np.load(THIRD / "actor-critic-checkpoint.npz") as file:
        stored = {name[6:]: file[name][0] for name in file if name.startswith("state/")}
    parts = {"records": True, "copying": False}
    learner = actor_critic(load("t-maze:length=1"), steps=8000, batch=8, width=4, **parts)
    state = serialization.from_state_dict(state_shapes(learner), stored | {"format_version": 3})
    found = state.collection.cursor.carry.trained["attention"].output
    assert found.any() and (found == stored["collection/cursor/carry/recall/found"]).all()
    # Its episodes begin again, so no event of the old ring could be read.
    assert state.collection.restart
    assert (
        state.search.variables["network"]["params"]["trunk"]["Dense_0"]["bias"].tolist() == [0] * 4
    )
    # Adam's moments are now one vector, in the order of the parameters.
    adam, moments = "search/optimizer_state/1/inner_states/adam/inner_state/nu", []
    for part, variables in sorted(state.search.variables.items()):
        for name, leaf in named_leaves(variables["params"]).items():
            if not (name.startswith("trunk") and leaf.ndim == 2):
                moments.append(stored.get(f"{adam}/{part}/{name}", 0 * leaf).ravel())
    joined = named_leaves(state)[adam]
    assert (joined > 0).mean() > 0.5 and (joined == np.concatenate(moments)).all()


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


def test_a_run_that_starts_from_an_older_policy_gets_its_parts(tmp_path):
    old = actor_critic(load("tiger"), width=4, copying=False)
    shapes = jax.eval_shape(old.search.policy, state_shapes(old).search)
    save_policy(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes), tmp_path / "new.npz")
    later = {*PARTS, "variables/params/slopes/kernel", "variables/params/trunk/Dense_0/bias"}
    with np.load(tmp_path / "new.npz") as file:
        arrays = {name: file[name] for name in file if name not in later}
    np.savez(tmp_path / "old.npz", **arrays | {"format_version": 3})
    found = prepare(Settings("tiger", width=4, init=str(tmp_path / "old.npz")))
    assert found.learner.search.parts == old.search.parts

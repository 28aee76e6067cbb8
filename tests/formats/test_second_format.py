"""Files of format 2. Every later version must open them, so they are never rewritten."""

import json
import shutil
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxpoac import exact, load, load_policy, make_env
from jaxpoac.cli.main import main
from jaxpoac.formats.runs.checkpoints import load_checkpoint
from jaxpoac.runs.costs import state_shapes
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.sweep import load_sweep, run_sweep

pytestmark = pytest.mark.usefixtures("quick_compilation")
STORED = Path(__file__).parents[1] / "fixtures" / "format-2"
INTERRUPTED = json.loads((STORED / "interrupted" / "settings.json").read_text())


@pytest.mark.parametrize("name", ["tiger.POMDP", "sparse.npz"])
def test_a_model_with_no_horizon_and_its_policies(name):
    tiger = load(STORED / name)
    # It listens for ever.
    assert exact.value(tiger, load_policy(STORED / "stationary.npz", tiger)) == pytest.approx(-20)
    belief = load_policy(STORED / "belief.npz", tiger)
    carry, actions = belief.memory.first(0), []
    for step in range(3):
        actions.append(tiger.names.actions[int(belief.act(jax.random.key(0), step, carry))])
        carry = belief.memory.advance(carry, 0, 0)
    assert actions == ["listen", "listen", "open-right"]


def test_a_policy_for_a_masked_and_structured_task():
    env = make_env(
        lambda key: (0, {"n": 0}),
        lambda key, state, action: (state, {"n": 0}, 1.0 * action),
        horizon=2,
        actions=3,
        observations={"n": 2},
        action_mask=lambda _: np.array([True, True, False]),
    )
    policy = load_policy(STORED / "masked.npz", env)
    assert exact.simulated_value(env, policy, episodes=8).value == 2


def test_the_actor_critics_run_is_shown_again_and_evaluated(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    out = shutil.copytree(STORED / "run", tmp_path / "run")
    flags = ["--method", "actor-critic", "--steps", "8k", "--batch", "8", "--out", str(out)]
    assert main(["learn", "t-maze:length=1", *flags]) == 0
    assert "Reused" in capsys.readouterr().out
    maze = load("t-maze:length=1")
    assert (
        exact.simulated_value(maze, load_policy(out / "policy.npz", maze), episodes=64).value == 1
    )


def test_a_sweep_is_read_and_reused(tmp_path):
    out = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    _, rows, curves = load_sweep(out)
    best = [np.nanmax(curves[row["run"]]["policy_value"]) for row in rows]
    assert best == pytest.approx([0.7, 0.09])
    assert run_sweep(STORED / "sweep.toml", out).reused == 2


@pytest.mark.parametrize("name", INTERRUPTED)
def test_every_searchs_checkpoint_fits_its_state(name, tmp_path):
    learner = prepare(Settings(**INTERRUPTED[name])).learner
    path, shapes = (
        shutil.copy(STORED / "interrupted" / f"{name}.npz", tmp_path),
        state_shapes(learner),
    )
    saved = load_checkpoint(Path(path), {"run": shapes})["run"]
    state = jax.tree.unflatten(jax.tree.structure(shapes), saved.leaves)
    assert state.round == saved.round == 3 and state.env_steps == state.history.env_steps[2] > 0


@pytest.mark.parametrize(
    ("name", "shape", "memory"),
    [("network-cell", (2,), ("traces", nn.GRUCell(2))), ("network-image", (5, 5, 1), None)],
)
def test_a_network_policy_acts_as_it_did(name, shape, memory):
    policy = load_policy(STORED / f"{name}.npz", actor=nn.Dense(4), memory=memory)
    seen = np.linspace(0, 1, 5 * np.prod(shape), dtype=np.float32).reshape(5, *shape)
    carry, advance = jax.jit(policy.memory.first)(seen[0]), jax.jit(policy.memory.advance)
    for step, wanted in enumerate(
        json.loads((STORED / "network-actions.json").read_text())[name], 1
    ):
        action = policy.act(jax.random.key(step), step, carry)
        np.testing.assert_allclose(action, wanted, rtol=1e-4)
        carry = advance(carry, action, seen[step])

"""Files of format 3. Every later version must open them, so they are never rewritten."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxpoac import load_policy
from jaxpoac.formats.runs.checkpoints import load_checkpoint
from jaxpoac.runs.costs import state_shapes
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare

pytestmark = pytest.mark.usefixtures("quick_compilation")
STORED = Path(__file__).parents[1] / "fixtures" / "format-3"
RECORD = json.loads((STORED / "record.json").read_text())


@pytest.mark.parametrize("name", RECORD["interrupted"])
def test_a_checkpoint_fits_its_state(name, tmp_path):
    shapes = state_shapes(prepare(Settings(**RECORD["interrupted"][name])).learner)
    path = Path(shutil.copy(STORED / f"{name}-checkpoint.npz", tmp_path))
    saved = load_checkpoint(path, {"run": shapes})["run"]
    state = jax.tree.unflatten(jax.tree.structure(shapes), saved.leaves)
    assert state.round == saved.round == 3 and state.env_steps == state.history.env_steps[2] > 0


def test_a_policy_with_every_memory_acts_as_it_did():
    policy, seen = load_policy(STORED / "network.npz"), np.array(RECORD["observations"])
    carry, advance = jax.jit(policy.memory.first)(seen[0]), jax.jit(policy.memory.advance)
    for step, wanted in enumerate(RECORD["actions"], 1):
        action = policy.act(jax.random.key(step), step, carry)
        assert action.tolist() == wanted
        carry = advance(carry, action, seen[step])

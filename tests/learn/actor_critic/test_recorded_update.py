"""Three updates on fixed batches give what release 2fc5b33 gave."""

from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import serialization

from jaxpoac.core.pytrees import named_leaves
from jaxpoac.networks import trunks
from tests.learn.actor_critic import fixed_batches

pytestmark = pytest.mark.usefixtures("quick_compilation")
FIXTURES = Path(__file__).parents[2] / "fixtures"
RECORD = dict(np.load(FIXTURES / "updates.npz"))


def after_three_rounds(name, **settings):
    learner, batch = getattr(fixed_batches, name)(**settings)
    state, rng = learner.init(jax.random.key(0)), np.random.RandomState(0)
    for _ in range(fixed_batches.ROUNDS):
        state, _ = learner._tell_unaudited(state, **batch(rng))
    return learner, state


def distance(name, state):
    """From the record: the mean difference of the leaf that is furthest."""
    leaves = named_leaves(state.search.variables).items()
    return max(np.abs(x.ravel()[:256] - RECORD[f"{name}/{key}"]).mean() for key, x in leaves)


@pytest.mark.parametrize(
    "removed", [None, "imitation_coef", "auxiliary_coef", "entropy_coef", "value_coef", "optimism"]
)
def test_three_heads_need_every_term_to_match_the_record(removed, monkeypatch):
    def param(module, name, *more):
        """That release's first layer had no bias."""
        return 0.0 if name == "bias" else nn.Module.param(module, name, *more)

    monkeypatch.setattr(trunks._JoinedDense, "param", param)
    settings = {removed: 0} if removed else {}
    found = distance("three_heads", after_three_rounds("three_heads", gamma=0.99, **settings)[1])
    assert found > 1e-4 if removed else found < 1e-5


def test_a_cell_with_real_actions_matches_and_its_stored_state_goes_on():
    learner, state = after_three_rounds("cell_and_real_actions")
    assert distance("cell_and_real_actions", state) < 1e-5

    stored = serialization.from_bytes(state, (FIXTURES / "format-2/state.msgpack").read_bytes())
    np.testing.assert_allclose(stored.search.scaler, state.search.scaler, rtol=1e-4, atol=1e-6)
    batch = fixed_batches.cell_and_real_actions()[1](np.random.RandomState(1))
    (old, info), (new, _) = (learner._tell_unaudited(own, **batch) for own in (stored, state))
    assert old.round == 4 and old.status == 0 and np.isfinite(info.entropy)
    pairs = zip(*(jax.tree.leaves(own.search.variables) for own in (old, new)), strict=True)
    assert max(np.abs(first - second).max() for first, second in pairs) < 1e-3

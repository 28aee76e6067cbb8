"""A new trained memory takes one class, and one line in the table."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac.networks.memories.base import TrainedMemory
from jaxpoac.networks.memories.table import TRAINED_MEMORIES

pytestmark = pytest.mark.usefixtures("quick_compilation")


class Leaky(TrainedMemory):
    name = "leaky"

    def init(self, key):
        return {"params": {"write": jax.random.normal(key, (self.inputs + self.acted, 4))}}

    def first(self, variables):
        return jnp.zeros(4)

    def step(self, variables, state, event, scaled):
        state = 0.9 * state + jnp.concatenate([scaled, event]) @ variables["params"]["write"]
        return state, state / 4


def test_it_is_named_trained_stored_and_played(monkeypatch, tmp_path):
    monkeypatch.setitem(TRAINED_MEMORIES, "leaky", Leaky)
    maze = jaxpoac.load("t-maze:length=2")
    learner = jaxpoac.ppo(
        maze,
        memory="0+leaky",
        steps=40_000,
        rollout_length=16,
        learning_rate=3e-3,
        entropy_coef=0.1,
    )
    first = learner.init(jax.random.key(0))
    state = learner.advance(first, learner.rounds)
    weights = [own.search.variables["leaky"]["params"]["write"] for own in (first, state)]
    assert np.abs(weights[0] - weights[1]).max() > 0.01

    jaxpoac.save_policy(learner.result(state).policy, tmp_path / "policy.npz")
    policy = jaxpoac.load_policy(tmp_path / "policy.npz", maze)
    assert policy.parts.memory == "0+leaky"
    assert jaxpoac.exact.simulated_value(maze, policy, episodes=64).value == 1


def test_two_cells_are_refused():
    with pytest.raises(jaxpoac.InputError, match="one of each kind"):
        jaxpoac.ppo(jaxpoac.load("tiger"), memory="gru+lstm")

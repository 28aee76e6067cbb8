import dataclasses

import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.memory.windows import Windows

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytree_dataclass
class Listener:
    """Like a network, it has one rule for every step, and the horizon that it was trained for."""

    memory: Windows = static()
    horizon: int = static()

    def act(self, key, step, carry):
        return 0 * carry


@pytest.fixture(autouse=True)
def listener(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxpoac.exact.simulation._EPISODES", 256)
    policy = Listener(Windows(2, 3, 0), 3)
    monkeypatch.setattr("jaxpoac.cli.evaluate.load_policy", lambda *_: policy)


@pytest.mark.parametrize(
    ("words", "horizon"),
    [
        ("tiger", 3),
        ("endless.npz", 3),
        ("tiger --horizon 5", 5),
        ("tiger:horizon=5", 5),
        ("tiger --horizon none", None),
        ("endless.npz --horizon none", None),
    ],
)
def test_a_policy_without_parts_for_each_step_plays_at_any_horizon(words, horizon, ask):
    jaxpoac.save_model(dataclasses.replace(jaxpoac.load("tiger"), horizon=None), "endless.npz")
    env, *flags = words.split()
    found = ask("evaluate", env, "policy.npz", *flags)
    value = -(1 - 0.95 ** (horizon or np.inf)) / 0.05
    assert (found["horizon"], found["value"]) == (horizon, pytest.approx(value, rel=1e-4))


def test_episodes_are_saved_and_not_replaced_unasked(say):
    words = "evaluate", "tiger", "policy.npz", "--save-episodes", "played.npz"
    assert "7 episodes in played.npz" in say(*words, "--episodes", 7)[1]
    with np.load("played.npz") as saved:
        assert saved["rewards"].tolist() == [[-1] * 3] * 7 and saved["observations"].shape == (7, 4)
        np.testing.assert_allclose(saved["returns"], -2.8525, rtol=1e-6)
        assert {"format_version", "actions", "lengths", "terminated", "truncated"} < set(saved)
    assert "exists already" in say(*words)[2]
    assert say(*words, "--episodes", 7, "--overwrite")[0] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--episodes 1", "at least 2"),
        ("--overwrite", "--overwrite has no effect"),
        ("--save-episodes played.csv", "must end in"),
        ("--save-episodes policy.npz --overwrite", "would replace the policy"),
        ("--save-episodes played.npz --episodes 0", "--episodes must be"),
        ("--save-episodes played.npz --episodes 2e9", "Lower --episodes"),
        ("--horizon none", "needs a discount below 1"),
    ],
)
def test_bad_flags_are_refused(words, message, say):
    status, _, err = say("evaluate", "lock:actions=3", "policy.npz", *words.split())
    assert status == 2 and message in err

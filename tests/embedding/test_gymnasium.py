import sys

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError
from jaxpoac.core.extras import require
from jaxpoac.envs.gymnasium.adapter import from_gymnasium
from jaxpoac.envs.gymnasium.copies import Copies
from jaxpoac.runs.engines.gymnasium import run_gymnasium

gymnasium = pytest.importorskip("gymnasium")


class Ledge(gymnasium.Env):
    """Shows 7 or 8 and pays 1 for the action ten higher. Any other ends the episode."""

    observation_space = gymnasium.spaces.Discrete(2, start=7)
    action_space = gymnasium.spaces.Discrete(4, start=15)

    def __init__(self, calls):
        self.calls = calls

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ended, self.shown = False, self.np_random.integers(7, 9)
        return self.shown, {}

    def step(self, action):
        assert not self.ended
        self.calls.append(action)
        self.ended = action != self.shown + 10
        self.shown = self.np_random.integers(7, 9)
        return self.shown, int(not self.ended), self.ended, False, {}


def test_a_run_learns_counts_real_steps_and_repeats(builders, assert_same):
    calls = []
    learner = builders["ucbvi"](from_gymnasium(lambda: Ledge(calls), horizon=3, info_names=()))
    result = run_gymnasium(learner, jax.random.key(0), copies=32, callback=(log := []).append)
    assert result.env_steps == len(calls) < learner.rounds * learner.batch * 3
    assert (result.policy.probs.argmax(axis=-1) == np.array([2, 3])).all()
    assert result.estimate == 3
    assert [record["round"] for record in log] == [*range(learner.rounds)]
    assert [record["env_steps"] for record in log] == result.history.env_steps.tolist()
    assert "optimistic_value" in log[0] and log[-1].keys().isdisjoint({"survivors"})
    assert log[-1]["measured_return"] == 3 and "optimistic_value" not in log[-1]
    assert_same(result, run_gymnasium(learner, jax.random.key(0)))
    assert run_gymnasium(learner, jax.random.key(1), copies=32).env_steps != result.env_steps


def test_truncated_boxes_hold_and_actions_are_clipped():
    source = gymnasium.make("Pendulum-v1", max_episode_steps=2)
    env = from_gymnasium(source)
    assert (env.horizon, env.observations, env.actions) == (2, (3,), (1,))
    copies = Copies(env, 3)
    first = copies.reset(np.ones(3, bool), [5, 6, 7])
    steps = [copies.step(np.full((3, 1), 9.0), np.array([True, True, False])) for _ in range(2)]
    observations, rewards, terminated, truncated = map(np.stack, zip(*steps, strict=True))
    assert (rewards[:, :2] < 0).all() and not rewards[:, 2].any()
    assert truncated.tolist() == [[False] * 3, [True, True, False]] and not terminated.any()
    assert (observations[:, 2] == first[2]).all()

    assert (source.reset(seed=6)[0] == first[1]).all()
    assert (source.step(np.float32([2]))[0] == observations[0, 1]).all()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("FrozenLak-v1", "Did you mean.*FrozenLake"),
        (lambda: Ledge([]), "no time limit. Pass `horizon`"),
        (3, "one Gymnasium environment"),
        ("absent_module:Lake-v0", "No module named 'absent_module'"),
    ],
)
def test_an_unusable_source_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        from_gymnasium(source)


def test_copies_must_be_distinct():
    only = Ledge([])
    with pytest.raises(InputError, match="same environment twice"):
        Copies(from_gymnasium(lambda: only, horizon=3), 2)


def test_other_environments_are_refused(lock):
    with pytest.raises(InputError, match="from_gymnasium"):
        run_gymnasium(jaxpoac.ucbvi(lock), jax.random.key(0))


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(InputError, match=r"extra 'gymnasium'.* -m pip install gymnasium$"):
        from_gymnasium("FrozenLake-v1")


def test_a_missing_dependency_of_an_extra_is_named(monkeypatch, tmp_path):
    (tmp_path / "an_extra.py").write_text("import its_absent_need")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"an_extra is installed, but .*'its_absent_need'"):
        require("an_extra", "plots")

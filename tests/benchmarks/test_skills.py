import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from benchmarks.field.skills import SKILLS
from benchmarks.field.skills.base import returns, score

pytestmark = pytest.mark.usefixtures("quick_compilation")
EPISODES = 512


def kalman_value():
    """A bet on the sign of a normal estimate earns its mean size."""
    angle, covariance, total = 2 * np.pi / 17, np.eye(2), 0
    turn = 0.995 * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    for _ in range(100):
        covariance = np.linalg.inv(np.linalg.inv(covariance) + np.diag([1.5**-2, 0]))
        total += np.sqrt(2 / np.pi * (1 - covariance[0, 0]))
        covariance = turn @ covariance @ turn.T + (1 - 0.995**2) * np.eye(2)
    return total


def scheduled_replacement_value():
    wear = np.array([[0.94, 0.06, 0, 0], [0, 0.9, 0.1, 0], [0, 0, 0.85, 0.15], [0, 0, 0, 1]])
    output = [np.linalg.matrix_power(wear, age)[0] @ [1, 0.8, 0.3, -3] for age in range(11)]
    return 8 * (sum(output) - 4) + sum(output[:4])


VALUES = {
    "shell-game": (23 / 4 / 3, 23 / 4),
    "hidden-chain": (64 / 4, None),
    "oscillator": (0, kalman_value()),
    "restless-bandit": (100 * (0.8 + 0.2 + 0.2) / 3, None),
    "paired-recall": (8 / 4, 8),
    "wide-recall": (8 / 32, 8),
    "mixed-n-back": (40 / 6, 40),
    "tally": (24 / 13, 24),
    "mixed-tally": (24 / 13, 24),
    "inventory": (None, None),
    "maintenance": (scheduled_replacement_value(), None),
    "passive-t-maze": (1 / 2, 1),
    "active-t-maze": (1 / 2, 1),
    "key-to-door": (60 * 0.3 * 0.1 * 10, 60 * 0.3 * 0.1 * 10 + 5),
    "dark-room": (48 / 25, None),
    "lock-with-static": (4**-14, 1),
}
"""Those of the baseline and of the script, where there is a closed form."""


def error(samples):
    return samples.std() / np.sqrt(len(samples))


@pytest.mark.parametrize("name", SKILLS)
def test_the_script_beats_the_baseline_and_each_earns_its_closed_form(name):
    earned = np.asarray(returns(SKILLS[name][1], None, jax.random.key(0), EPISODES))
    gains = earned[1] - earned[0]
    assert gains.mean() > 10 * error(gains)
    for own, expected in zip(earned, VALUES[name], strict=True):
        if expected is not None:
            assert own.mean() == pytest.approx(expected, abs=4 * error(own) + 1e-6)


def follow_the_ball(seen):
    ball = seen[0, :3].argmax()
    for left in seen[1:, 3:6].argmax(axis=1):
        ball = {left: (left + 1) % 3, (left + 1) % 3: left}.get(ball, ball)
    return ball if seen[-1, 6] else None


def look_up_the_key(seen):
    table = {row[:32].argmax(): row[32:].argmax() for row in seen if row[32:].any()}
    return None if seen[-1, 32:].any() else table[seen[-1, :32].argmax()]


def count_the_suit(seen):
    return min(seen[:, seen[-1, 4:].argmax()].sum(), 12)


def unmix_and_look_back(seen):
    symbols = seen @ np.linalg.pinv(np.random.default_rng(0).normal(size=(6, 40)))
    return symbols[-21].argmax() if len(seen) > 20 else None


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("shell-game", follow_the_ball),
        ("paired-recall", look_up_the_key),
        ("tally", count_the_suit),
        ("mixed-n-back", unmix_and_look_back),
    ],
)
def test_what_is_paid_follows_from_what_was_shown(name, answer):
    played = jaxpoac.play(SKILLS[name][1].env, None, episodes=8)
    assert played.rewards.any()
    for seen, actions, rewards in zip(
        played.observations, played.actions, played.rewards, strict=True
    ):
        right = [answer(seen[: step + 1]) == action for step, action in enumerate(actions)]
        np.testing.assert_array_equal(rewards, right)


@jax.tree_util.register_static
class CueAndJunction:
    def first(self, seen):
        return seen

    def advance(self, carry, action, seen):
        return seen.at[1].add(carry[1])


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Walker:
    trust: float
    memory: CueAndJunction

    def act(self, key, step, carry):
        return jnp.where(carry[:, 0] > 0, 2 - self.trust * carry[:, 1], 0).astype(int)


def test_a_policy_is_scored_from_the_baseline_to_the_script():
    maze = SKILLS["passive-t-maze"][1]
    assert score(maze, Walker(1.0, CueAndJunction()), 0, EPISODES) == (1, 0)
    # Always turning the wrong way earns 0, and the baseline a half.
    value, standard_error = score(maze, Walker(-1.0, CueAndJunction()), 0, EPISODES)
    assert standard_error == pytest.approx(2 / np.sqrt(EPISODES), rel=0.25)
    assert value == pytest.approx(-1, abs=4 * standard_error)


def test_a_mixed_observation_still_holds_the_original():
    gymnasium = pytest.importorskip("gymnasium")
    from benchmarks.field.mixed import Mixed

    env = Mixed(gymnasium.make("FrozenLake-v1"))
    seen = env.observation(5)
    assert env.observation_space.contains(seen) and np.abs(seen).min() > 0
    np.testing.assert_allclose(seen @ np.linalg.inv(env.matrix), np.eye(16)[5], atol=0.15)

"""BRIEE's lock and the reversal game, against their rules."""

import jax
import numpy as np
import pytest
import scipy.linalg

from jaxpoac import InputError, load, play

pytestmark = pytest.mark.usefixtures("quick_compilation")
EPISODES = 2000


def episodes(env, act):
    """`act` has the step and every observation so far."""
    state, seen = jax.jit(env.reset_batch, static_argnums=1)(jax.random.key(0), EPISODES)
    shown, rewards, step = [np.asarray(seen)], [], jax.jit(type(env).play_batch)
    going = np.ones(EPISODES, bool)
    for time in range(env.horizon):
        state, outcome = step(env, jax.random.key(time + 1), state, np.int32(act(time, shown)))
        shown.append(np.asarray(outcome.observation))
        rewards.append(going * outcome.reward)
        going = going & ~outcome.terminated
    return np.stack(shown), np.sum(rewards, axis=0)


def unmixed(seen):
    return seen @ scipy.linalg.hadamard(seen.shape[-1]) / seen.shape[-1]


def test_an_observation_is_the_state_and_the_step_with_noise_and_mixed():
    env = load("hadamard-lock:horizon=5")
    code = np.asarray(env.secrets[0])
    shown, returns = episodes(env, lambda t, seen: code[t, unmixed(seen[t])[:, :2].argmax(1)])
    plain = unmixed(shown)
    assert plain.shape[-1] == 16 and (returns == 1).all()
    np.testing.assert_allclose(plain[..., :3].mean(1), [[0.5, 0.5, 0]] * 6, atol=0.04)
    np.testing.assert_allclose(plain[..., 3:9].mean(1), np.eye(6), atol=0.01)
    np.testing.assert_allclose(plain[..., 2:9].std(1), 0.1, atol=0.01)
    np.testing.assert_allclose(plain[..., 9:], 0, atol=1e-6)


def test_the_first_wrong_action_pays_a_tenth_half_of_the_time():
    returns = play(load("hadamard-lock:horizon=8"), None, episodes=EPISODES).returns
    assert set(np.round(np.float64(returns), 3)) == {0, 0.1}
    assert returns.mean() == pytest.approx(0.05, abs=0.005)


def test_the_last_action_needs_a_cue_that_only_the_first_step_shows():
    env = load("cued-hadamard-lock:horizon=3")
    code = np.asarray(env.secrets)

    def policy(memory):
        def act(time, seen):
            cue = unmixed(seen[0])[:, 7:9].argmax(1) * memory
            return code[cue, time, unmixed(seen[time])[:, :2].argmax(1)]

        return act

    shown, returns = episodes(env, policy(1))
    assert (returns == 1).all() and np.abs(unmixed(shown[1:])[..., 7:9].mean(1)).max() < 0.01
    assert episodes(env, policy(0))[1].mean() == pytest.approx(0.525, abs=0.04)


def test_a_deck_of_any_length_recited_backwards_scores_one():
    def recite(time, seen):
        seen = np.stack(seen)
        length = seen[..., 0].sum(0) + 1
        return seen[(2 * length - 2 - time).clip(0, time), np.arange(EPISODES), 1]

    env = load("reversal:shortest=2,longest=5")
    shown, returns = episodes(env, recite)
    np.testing.assert_allclose(returns, 1, atol=1e-6)
    assert set(shown[..., 0].sum(0) + 1) == {2, 3, 4, 5}
    assert episodes(env, lambda *_: np.zeros(EPISODES))[1].mean() == pytest.approx(-0.5, abs=0.04)


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("hadamard-lock:horizon=100000", "horizon"),
        ("hadamard-lock:noise=-1", "noise"),
        ("reversal:shortest=5,longest=4", "longest"),
    ],
)
def test_bad_options_are_named(name, field):
    with pytest.raises(InputError, match=field):
        load(name)

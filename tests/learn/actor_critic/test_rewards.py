"""The treatment of rewards: what it ignores, and what it keeps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import Constants
from jaxpoac.core.sharding import Devices
from jaxpoac.learn.actor_critic.heads import exploring_heads
from jaxpoac.learn.actor_critic.rare_rewards import model_inputs
from jaxpoac.learn.actor_critic.rewards import RewardState, luck, treat
from tests.learn.actor_critic.rollouts import rollout, times

pytestmark = pytest.mark.usefixtures("quick_compilation")
CONSTANTS, LENGTH, ENVS, ACTIONS = Constants(), 8, 48, 4
HEADS = exploring_heads(1.0, None, 0.7, 0.01, 1.0, CONSTANTS).first
TIME, ENDS = (np.tile(own[:, None], ENVS) for own in times([LENGTH] * 4))
HEAD = np.arange(ENVS) * 3 // ENVS


@jax.jit(static_argnames="reach")
def treated(rewards, actions, cues, reach=LENGTH):
    """`[rounds,L,N,K]`, the units, and the last round's luck. The features show the cue."""

    def one_round(state, row):
        reward, action, cue = row
        features = jnp.tile(jax.nn.one_hot(cue.ravel(), 2), 16)
        inputs = model_inputs(features, jax.nn.one_hot(action.ravel(), ACTIONS))
        given = rollout(reward, TIME, ENDS, HEAD), inputs
        state, paid = treat(state, *given, ACTIONS, 0, HEADS, 1.0, CONSTANTS, Devices())
        return state, (paid.treated, paid.unit, luck(state, *given, 1.0, CONSTANTS))

    first = RewardState.blank(ENVS, 3, reach, ACTIONS + 32, CONSTANTS)
    return jax.lax.scan(one_round, first, (jnp.float32(rewards), actions, cues))[1]


def played(seed, rounds=6):
    rng = np.random.default_rng(seed)
    actions, cues = (rng.integers(count, size=(rounds, *TIME.shape)) for count in (ACTIONS, 2))
    return rng, actions, cues


@given(
    st.integers(0, 999),
    st.sampled_from([0, 1e3, -1e3]),
    st.sampled_from([1, 1e6, 1e-6]),
    st.sampled_from([0, 1e3, -1e3]),
    st.integers(0, LENGTH - 1),
    st.sampled_from([0, 1e-4]),
    st.sampled_from([LENGTH, 10 * LENGTH]),
)
def test_no_mixture_of_harmless_changes_shows(seed, shift, scale, lump, step, noise, reach):
    rng, actions, cues = played(seed)
    rewards = (actions == cues) + rng.uniform(-1, 1, actions.shape)
    changed = rewards + shift + lump * (step == TIME) + noise * rng.normal(size=rewards.shape)
    found = treated(scale * changed, actions, cues, reach)[0]
    wanted = treated(rewards, actions, cues)[0]
    assert wanted.std() > 0.2
    np.testing.assert_allclose(found, wanted, atol=0.01)


@given(st.integers(0, 999), st.sampled_from([1e4, -1e4, 1e30]))
def test_no_single_reward_sets_the_unit(seed, huge):
    rng, actions, cues = played(seed)
    rewards = rng.normal(size=actions.shape)
    usual = treated(rewards, actions, cues)[1]
    rewards[3, 5, 0] = huge
    found, units, _ = treated(rewards, actions, cues)
    assert (units < 8 * usual).all() and np.sign(huge) * found[3, 5, 0, 0] > 3


def test_rewards_keep_their_sizes_through_a_lull():
    _, actions, cues = played(0, 60)
    rewards = np.zeros(actions.shape)
    rewards[:4, 3, ::5], rewards[-1, 1:3, 0] = 4, (-1, 4)
    cost, prize = treated(rewards, actions, cues)[0][-1, 1:3, 0, 0]
    assert prize / cost == pytest.approx(-4, rel=0.05)


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_a_first_prize_stands_out_from_nothing_and_from_noise(noise):
    rng, actions, cues = played(0)
    rewards = noise * rng.normal(size=actions.shape)
    rewards[-1, 7, 0] = 1
    found = np.array(treated(rewards, actions, cues)[0][-1, ..., 0])
    assert found[7, 0] == pytest.approx(1 / CONSTANTS.peak_share)
    assert np.sort(np.abs(found).ravel())[-2] < 0.5


@pytest.mark.parametrize(("prize", "chance"), [(-3000, 0.002), (2000, 0.003)])
def test_a_rare_reward_counts_at_its_expectation_where_it_can_happen(prize, chance):
    rng, actions, cues = played(1, rounds=150)
    risky = (actions == 3) & (cues == 1)
    won = prize * (risky & (rng.random(actions.shape) < chance))
    found, units, lucks = treated(rng.normal(size=won.shape) + won, actions, cues)
    worth, late = (found[..., 0] * units[:, None, None, 0])[100:], risky[100:]
    assert worth[late].mean() == pytest.approx(prize * chance, rel=0.4)
    assert abs(worth[actions[100:] < 3].mean()) < 0.1
    assert abs(worth[(actions[100:] == 3) & ~late].mean()) < 0.5 * abs(prize * chance)
    # Without its luck, a step's reward is near its mean whether or not the prize came.
    assert np.abs(won - lucks)[100:].max() < 0.05 * abs(prize)
    assert (won - lucks)[100:][late].mean() == pytest.approx(prize * chance, rel=0.4)


def test_a_sure_penalty_that_only_the_explorer_meets_hides_nothing():
    rng, actions, cues = played(2, rounds=40)
    actions = np.where(HEAD < 2, actions % 3, actions)
    rewards = (actions == cues) + 0.1 * rng.normal(size=actions.shape) - 1e9 * (actions == 3)
    found = treated(rewards, actions, cues)[0][-1, :, HEAD == 0, 0].T
    assert np.corrcoef(found.ravel(), rewards[-1][:, HEAD == 0].ravel())[0, 1] > 0.95
    assert found.std() > 0.1


def test_a_rare_penalty_that_a_policy_keeps_meeting_is_not_put_down_to_luck():
    rng, actions, cues = played(3, rounds=60)
    rewards = rng.normal(size=actions.shape) - 1e4 * (rng.random(actions.shape) < 2e-4)
    rewards[-2, 3, 5], rewards[-1, 3, :6] = -1e4, -1e4
    lucks = treated(rewards, actions, cues)[2]
    assert lucks[-2, 3, 5] < -9000 and lucks[-1, 3, 5] == 0


def test_sparse_rewards_are_only_rescaled():
    rng, actions, cues = played(4, rounds=20)
    rewards = (rng.random(actions.shape) < 0.01) * rng.choice([-1, 1, 5], actions.shape)
    found, units, _ = treated(rewards, actions, cues)
    np.testing.assert_allclose(found[-1, ..., 0] * units[-1, 0], rewards[-1], atol=1e-5)


def test_a_hint_is_the_reward_before_an_observation_across_rounds_and_not_episodes():
    time, ends = (np.tile(own[:, None], ENVS) for own in times([6]))
    reward = np.zeros(time.shape)
    reward[1, 0], reward[2, 1], reward[5, 2] = 5, -5, 5
    state, found = RewardState.blank(ENVS, 3, 6, 2, CONSTANTS), []
    for rows in slice(3), slice(3, 6):
        given = rollout(reward[rows], time[rows], ends[rows], HEAD), np.zeros((3 * ENVS, 2), "f")
        step = jax.jit(lambda state, given=given: _hinted(state, given))
        state, hints = step(state)
        found.append(np.round(hints[:, :3]).tolist())
    assert found == [[[0, 0, 0], [0, 0, 0], [1, 0, 0], [0, -1, 0]], [[0, -1, 0], *[[0, 0, 0]] * 3]]


def _hinted(state, given):
    state, paid = treat(state, *given, 1, 0, HEADS, 1.0, CONSTANTS, Devices())
    return state, paid.hints

"""Rewards as each head sees them."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.actor_critic.heads import exploring_heads
from jaxpoac.learn.actor_critic.rewards import RewardScale, forgiving, scaled_rewards
from jaxpoac.learn.collection.parallel_envs import Rollout

STEPS, STREAMS = 10, 600
HEAD = np.arange(STREAMS) % 3


@jax.jit
def seen(reward, lengths, gamma):
    """The statistics and the rewards of a round whose first episodes have these lengths."""
    step = np.arange(STEPS)[:, None]
    time = jax.numpy.where(step < lengths, step, step - lengths)
    ended = jax.numpy.concatenate([step[:1] == 0 * lengths, step + 1 == lengths])
    steps = Trajectory(None, None, None, reward, ended, ended)
    rollout = Rollout(steps, time, time < 0, None, SimpleNamespace(head=HEAD))
    heads = exploring_heads(gamma, gamma, 0.7, 0.01, 1.0)
    return scaled_rewards(RewardScale.blank(STREAMS, 3), heads, rollout, jax.numpy.float32(1))


@given(st.integers(0, 99), st.sampled_from([-1e4, -7.0, 0.0, 1e4]), st.sampled_from([0.9, 1.0]))
def test_the_greedy_heads_returns_differ_from_the_true_ones_by_a_constant(seed, shift, gamma):
    rng = np.random.default_rng(seed)
    reward, lengths = shift + rng.integers(2, size=(STEPS, STREAMS)), rng.integers(1, 11, STREAMS)
    scale, rewards = seen(np.float32(reward), lengths, gamma)
    weights = gamma ** np.arange(STEPS)[:, None] * (np.arange(STEPS)[:, None] < lengths)
    own = (weights * np.float64(rewards[..., 0] * scale.unit[0])).sum(axis=0)
    assert np.ptp(own - (weights * reward).sum(axis=0)) < 1e-5 * (abs(shift) + 1)


@pytest.mark.parametrize("shift", [-1e4, 0, 1e4])
@pytest.mark.parametrize("penalty", [0, 1e4, 1e9])
def test_a_shift_or_a_penalty_leaves_the_optimistic_head_its_signal(shift, penalty):
    kind = np.random.default_rng(0).integers(3, size=(STEPS, STREAMS))
    reward = np.float32(shift + np.choose(kind, [1, 0, -penalty]))
    rewards = np.asarray(seen(reward, np.full(STREAMS, STEPS), 1.0)[1])
    (exact, tempered), levels = rewards[..., :2].T, [each == kind.T for each in range(3)]
    best, usual, worst = (tempered[level].mean() for level in levels)
    # The least gap is 0.022 in expectation. Only 20 episodes for each head left it at 0.0197.
    assert best - usual > 0.02 and usual >= worst - 1e-6 and worst > -4
    # The greedy head keeps the true proportions.
    best, usual, worst = (np.float64(exact[level][0]) for level in levels)
    assert usual - worst == pytest.approx(penalty * (best - usual), rel=1e-3)


def test_ordinary_rewards_are_neither_shifted_nor_clipped():
    reward = np.float32(np.random.default_rng(0).normal(size=(STEPS, STREAMS)))
    scale, rewards = seen(reward, np.full(STREAMS, 4), 0.9)
    np.testing.assert_allclose(rewards * scale.unit, np.stack([reward] * 3, -1), rtol=1e-5)


def test_a_toll_on_every_step_becomes_a_prize_for_the_steps_saved():
    lengths = np.arange(STREAMS) % STEPS + 1
    scale, rewards = seen(np.full((STEPS, STREAMS), -2, np.float32), lengths, 1.0)
    ends = np.arange(STEPS)[:, None] + 1 == lengths
    np.testing.assert_allclose(rewards[..., 0] * scale.unit[0], 2 * ends * (STEPS - lengths), 1e-5)
    np.testing.assert_allclose(rewards[..., 1] * scale.unit[1], -2, rtol=1e-5)


@pytest.mark.parametrize(("levels", "wanted"), [([-1, 1], [-0.3, 1]), ([-2, 0], [-2, 0])])
def test_forgiveness_shrinks_penalties_beside_prizes_and_leaves_mere_costs(levels, wanted):
    kind = np.random.default_rng(0).integers(2, size=(STEPS, STREAMS))
    scale, rewards = seen(np.float32(levels)[kind], np.full(STREAMS, 4), 0.9)
    found = forgiving(rewards, scale.span, np.float32([0, 0.7, 0])) * scale.unit
    np.testing.assert_allclose(found[..., 0], np.float32(levels)[kind], rtol=1e-5)
    np.testing.assert_allclose(found[..., 1], np.float32(wanted)[kind], rtol=1e-5)

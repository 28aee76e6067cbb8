import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac import Constants, InputError
from jaxpoac.learn.actor_critic.heads import exploring_heads, plain_head
from jaxpoac.learn.actor_critic.lessons import lessons_of
from jaxpoac.learn.actor_critic.shares import probed_steps
from tests.learn.actor_critic.rollouts import rollout

CONSTANTS = Constants()


def heads_at(time, optimism=1.0):
    return exploring_heads(1.0, None, 0.7, 0.01, optimism, CONSTANTS).at(time, CONSTANTS)


def test_cooling():
    first, middle, last = map(heads_at, (0.35, 0.625, 0.9))
    np.testing.assert_allclose(first.entropy, [0.01, 0.1, 0.03], rtol=1e-5)
    np.testing.assert_allclose(last.entropy, [0.003, 0.003, 0.03], rtol=1e-5)
    np.testing.assert_allclose(middle.entropy**2, first.entropy * last.entropy, rtol=1e-5)
    np.testing.assert_allclose([first.gamma, last.gamma], [[0.99] * 3, [1, 0.99, 0.99]])


def test_long_episodes_lower_the_entropy_of_the_heads_that_may_be_returned():
    heads, plain = heads_at(0.0), plain_head(1.0, None, 0.95, 0.01, CONSTANTS).first
    np.testing.assert_array_equal(heads.entropy_for(5.0), heads.entropy)
    np.testing.assert_allclose(heads.entropy_for(2000.0), [0.001, 0.01, 0.03], rtol=1e-5)
    np.testing.assert_array_equal(plain.entropy_for(2000.0), plain.entropy)


@pytest.mark.parametrize(
    ("time", "wanted"),
    [(0.0, [[-1, -0.2 + 0.06, 0.03 + 0.6], [1, 1, 0]]), (1.0, [[-1, -1, 0.03 + 0.6], [1, 1, 0]])],
)
def test_what_a_loss_with_a_bonus_and_a_gain_that_ends_the_episode_pay(time, wanted):
    reward, bonus = np.float32([[[-1] * 3, [1] * 3]]), np.float32([[2, 0]])
    found = heads_at(time, optimism=2.0).pay(reward, bonus, np.array([[False, True]]))
    np.testing.assert_allclose(found[0], wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("discount", "given", "gamma"), [(1.0, None, 0.99), (0.9, None, 0.9), (0.9, 1.0, 1)]
)
def test_ppos_discount(discount, given, gamma):
    assert plain_head(discount, given, 0.95, 0.01, CONSTANTS).last.gamma == pytest.approx(gamma)


def test_heads_that_follow_rewards_borrow_steps_by_a_truncated_ratio():
    """Each head has one environment, whose episode pays 1 at its second and last step."""
    time, pay = np.tile([[0], [1]], 3), np.float32(np.tile([[[0]], [[1]]], (3, 3)))
    log_prob = np.log(np.float32(np.tile([0.1, 0.8, 0.4], (2, 3, 1))))
    played = rollout(time, time, time > 0, [0, 1, 2])
    found = lessons_of(played, heads_at(0.0), pay, np.zeros((3, 3, 3)), log_prob, CONSTANTS)
    np.testing.assert_allclose(found.weight[0], [[1, 1, 0], [0.125, 1, 0], [0.25, 1, 1]], rtol=1e-6)
    np.testing.assert_allclose(found.value_target[0, 2], 0.693 * np.array([0.25, 1, 1]), rtol=1e-6)


def test_a_probe_is_judged_but_teaches_no_value_and_no_earlier_step():
    time, pay = np.tile([[0], [1]], 2), np.float32(np.tile([[[0]], [[1]]], (2, 3)))
    played = rollout(time, time, time > 0, [0, 0], probe=[-1, 1])
    found = lessons_of(played, heads_at(0.0), pay, np.zeros((3, 2, 3)), 0 * pay, CONSTANTS)
    np.testing.assert_allclose(found.value_target[..., 0], [[0.693, 0], [1, 1]], rtol=1e-6)
    assert found.weight[..., 0].all()
    assert (found.value_weight[..., 0] > 0).tolist() == [[True, True], [True, False]]


def test_a_probe_raises_a_rare_action_in_full_and_lowers_it_only_by_its_chance():
    time, pay = np.zeros((1, 4), int), np.float32([1, -1, 1, -1]).repeat(3).reshape(1, 4, 3)
    played = rollout(time, time, time == 0, [0] * 4, probe=[0, 0, -1, -1])
    log_prob = np.full_like(pay, np.log(CONSTANTS.probed_chance / 50))
    found = lessons_of(played, heads_at(0.0), pay, np.zeros((2, 4, 3)), log_prob, CONSTANTS)
    np.testing.assert_allclose(found.advantage[0, :, 0] * 1.05, [1, -1 / 50, 1, -1], rtol=1e-5)


def test_half_of_the_greedy_environments_probe_and_mostly_early():
    head = np.repeat([0, 1, 2], 4000)
    steps = np.array(probed_steps(jax.random.key(0), head, heads_at(0.0)))
    assert (steps[:4000] >= 0).sum() == (steps >= 0).sum() == 2000
    np.testing.assert_allclose([(steps >= n).sum() / 2000 for n in (1, 9)], [0.5, 0.1], atol=0.03)
    assert (probed_steps(jax.random.key(0), head, heads_at(1.0)) >= 0).sum() == (
        head == 0
    ).sum() // 2


def test_the_constants_are_few_and_reach_the_learner_and_can_be_traced():
    assert len(vars(CONSTANTS)) <= 45
    assert all(f"\n        {name}: " in Constants.__doc__ for name in vars(CONSTANTS))

    def forgiveness(share):
        constants = Constants(forgiveness=share)
        return jaxpoac.actor_critic(jaxpoac.load("tiger"), constants=constants).search.schedule

    assert jax.vmap(forgiveness)(np.float32([0, 0.5])).first.forgiveness[:, 1].tolist() == [0, 0.5]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"fading": 0.1}, "jaxpoac.Constants"),
        (Constants(fading=0), "constants.fading"),
        (Constants(forgiveness=2), "constants.forgiveness"),
        (Constants(staying_pay="1"), "constants.staying_pay"),
        (Constants(kept_episodes=0.5), "constants.kept_episodes"),
        (Constants(replayed_share=-1), "constants.replayed_share"),
    ],
)
def test_a_bad_constant_is_named(given, message):
    with pytest.raises(InputError, match=message):
        jaxpoac.ppo(jaxpoac.load("tiger"), constants=given)

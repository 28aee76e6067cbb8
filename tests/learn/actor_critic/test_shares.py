import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac import Constants
from jaxpoac.learn.actor_critic.heads import exploring_heads
from jaxpoac.learn.actor_critic.shares import Progress
from tests.learn.actor_critic.rollouts import rollout

pytestmark = pytest.mark.usefixtures("quick_compilation")
CONSTANTS, ROUNDS, HEAD = Constants(), 300, np.arange(48) // 16


def counts(level, optimism=1.0, time=0.0, envs=64):
    heads = exploring_heads(1.0, None, 0.7, 0.01, optimism, CONSTANTS).at(time, CONSTANTS)
    found = Progress(None, jnp.float32(level)).assign(heads, envs)
    assert found[0] == 0
    return np.bincount(found, minlength=3)


@pytest.mark.parametrize(
    ("level", "time", "claims"),
    [
        ([0, 0, 0], 0.0, [1, 1.3, 4.3]),
        ([1, 0, 0], 0.0, [2, 1.3, 0.3]),
        ([1, 1, 1], 0.0, [2, 2.6, 4.3]),
        ([0, 0.5, 0], 0.0, [1, 1.95, 2.3]),
        ([0, 0, 1], 1.0, [1, 1.3, 0.3]),
    ],
)
def test_environments_follow_the_claims_and_each_head_has_one(level, time, claims):
    wanted = 1 + 61 * np.array(claims) / sum(claims)
    np.testing.assert_allclose(counts(level, time=time), wanted, atol=1)
    assert counts(level, time=time, envs=4).min() == 1


def test_without_optimism_every_environment_is_greedy():
    assert counts([0, 1, 1], optimism=0.0).tolist() == [64, 0, 0]


@pytest.mark.parametrize(
    ("level", "time", "felt"), [([1, 0, 1], 0.0, 0.6), ([0, 1, 0], 0.0, 0.2), ([1, 1, 1], 1.0, 1)]
)
def test_the_optimistic_head_feels_more_of_a_loss_while_it_stalls(level, time, felt):
    heads = exploring_heads(1.0, None, 0.7, 0.01, 1.0, CONSTANTS).at(time, CONSTANTS)
    heads = Progress(None, jnp.float32(level)).forgiving(heads)
    rewards = np.float32([[[-1] * 3, [1] * 3]])
    paid = heads.pay(rewards, np.zeros((1, 2), np.float32), np.ones((1, 2), bool))
    np.testing.assert_allclose(paid[0], [[-1, -felt, 0], [1, 1, 0]], rtol=1e-6)


@jax.jit
def levels(returns, discovered):
    """After each round, in which every environment plays four episodes of one step."""

    def one_round(progress, row):
        index, own, found = row
        played = rollout(own, np.zeros(own.shape, int), np.ones(own.shape, bool), HEAD, returns=own)
        progress = progress.after(played, found, index, CONSTANTS)
        return progress, progress.level

    rows = jnp.arange(ROUNDS), jnp.float32(returns), discovered
    return jax.lax.scan(one_round, Progress.blank(3), rows)[1]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e3)])
def test_progress_comes_and_goes_with_the_evidence_in_any_unit(scale, shift):
    """The greedy head leads for a while. Later all improve alike, and the curious one discovers."""
    index = np.arange(ROUNDS)[:, None, None]
    returns = np.random.default_rng(0).normal(size=(ROUNDS, 4, 48))
    returns += (HEAD == 0) * (index >= 40) * (index < 70) + 0.05 * (index - 240).clip(0)
    found = np.array(levels(scale * returns + shift, index.ravel() >= 280))
    assert found[39].max() < 0.2 and found[230].max() < 0.2
    assert found[69, 0] > 0.8 > 0.2 > found[69, 1]
    assert found[279, :2].min() > 0.8 and found[279, 2] == 0 and found[-1, 2] > 0.8

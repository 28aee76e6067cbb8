"""Environments move to the heads that are gaining, on made-up returns."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.learn.actor_critic.finds import Finds
from jaxpoac.learn.actor_critic.gains import Gains
from jaxpoac.learn.actor_critic.heads import exploring_heads

pytestmark = pytest.mark.usefixtures("quick_compilation")
HEADS, ROUNDS = exploring_heads(1.0, None, 0.7, 0.01, 1.0), 300
RISING, FLAT = np.linspace(0, 10, ROUNDS), np.zeros(ROUNDS)
USUAL, CURIOUS = [20, 32, 12], [8, 13, 43]
NO_FIND = Finds.blank(64, 1)


@jax.jit
def last_heads(means, edges, noise, scale, finds=NO_FIND):
    """Every episode is one step, whose reward has its head's mean."""

    def one_round(gains, row):
        index, mean, edge = row
        head = HEADS.assign(64, 0.1, gains.level)
        reward = scale * (mean[head] + noise * jax.random.normal(jax.random.key(index), (4, 64)))
        steps = SimpleNamespace(reward=reward, ended=jnp.ones((5, 64), bool))
        rollout = SimpleNamespace(steps=steps, policy=SimpleNamespace(head=head))
        return gains.after(HEADS, rollout, edge, False, finds, index), head

    rows = jnp.arange(ROUNDS), jnp.stack(means, axis=1), edges
    return jax.lax.scan(one_round, Gains.blank(64, 3), rows)[1][-1]


@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e9])
@pytest.mark.parametrize(
    ("means", "edges", "noise", "counts"),
    [
        ((FLAT, FLAT, FLAT), FLAT, 0.0, CURIOUS),
        ((FLAT, FLAT, FLAT), FLAT, 1.0, CURIOUS),
        ((RISING, FLAT, FLAT), FLAT + 0.2, 1.0, [31, 24, 9]),
        ((FLAT, RISING, FLAT), FLAT, 1.0, [14, 42, 8]),
        ((FLAT + 1, FLAT + 1, FLAT), FLAT, 1.0, USUAL),
        ((FLAT + 1, FLAT + 1, FLAT), FLAT + 0.04, 1.0, CURIOUS),
        ((FLAT, FLAT, FLAT), 0.2 * (RISING < 1), 1.0, USUAL),
        ((FLAT, FLAT, FLAT), 0.2 * (RISING < 1), 0.0, CURIOUS),
        ((FLAT - 1, RISING - 90, FLAT - 90), FLAT, 0.1, CURIOUS),
        ((FLAT - 9, RISING - 90, FLAT - 90), FLAT, 0.1, [14, 42, 8]),
        ((FLAT + 1, RISING - 90, FLAT - 90), FLAT, 0.1, [14, 42, 8]),
    ],
    ids=[
        *("no reward", "noise", "greedy gains", "optimistic gains", "rewards have levelled off"),
        *("the bonus gains after them", "the bonus has levelled off", "only the bonus can gain"),
        *("the costs are avoided", "some costs are left", "something has paid"),
    ],
)
def test_each_heads_environments(means, edges, noise, counts, scale):
    found = np.bincount(last_heads(means, edges, noise, scale))
    np.testing.assert_allclose(found, counts, atol=1)


@pytest.mark.parametrize(
    ("greedy", "curious", "familiar", "counts"),
    [(0.2, 0.1, 0.4, CURIOUS), (0.2, 0.5, 1.0, CURIOUS), (-5, -9, 1.0, USUAL)],
    ids=["not met lately", "seldom copied", "copied, though costs outweigh it"],
)
def test_a_find_is_sought_until_the_greedy_head_has_copied_it(greedy, curious, familiar, counts):
    finds = NO_FIND._replace(familiar=jnp.float32(familiar), steps=jnp.int32(1), prize=1.0)
    heads = last_heads((FLAT + greedy, FLAT + curious + 1, FLAT + curious), FLAT, 0.1, 1.0, finds)
    np.testing.assert_allclose(np.bincount(heads), counts, atol=1)


@pytest.mark.parametrize("steady", [True, False])
def test_rewards_that_follow_the_state_need_no_search_to_be_presumed(steady):
    reward = np.float32(np.random.default_rng(0).normal(size=(1 if steady else 32, 64)))
    steps = SimpleNamespace(reward=np.resize(reward, (32, 64)), ended=np.zeros((33, 64), bool))
    rollout = SimpleNamespace(steps=steps, policy=SimpleNamespace(head=np.arange(64) % 3))
    after = jax.jit(
        lambda: Gains.blank(64, 3).after(HEADS, rollout, 0.0, False, NO_FIND, jnp.int32(0))
    )()
    assert after.level.tolist() == [0, 0, 0 if steady else 1 / 8]

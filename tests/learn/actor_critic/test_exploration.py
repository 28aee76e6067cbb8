"""The curious head is paid for a find until the greedy head has it too."""

import functools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.learn.actor_critic.exploration import Exploration
from jaxpoac.learn.actor_critic.finds import Finds, marks_of
from jaxpoac.learn.actor_critic.heads import exploring_heads

pytestmark = pytest.mark.usefixtures("quick_compilation")
HEADS, HORIZON = exploring_heads(1.0, None, 0.7, 0.01, 1.0), 4
WITHOUT_BONUSES = Exploration(None, None, HORIZON)


def played(state, index, reward, seen, time):
    """A round in which each head has one environment."""
    time = jnp.broadcast_to(time[:, None], reward.shape)
    steps = SimpleNamespace(reward=reward, ended=jnp.ones((len(reward) + 1, 3), bool))
    rollout = SimpleNamespace(steps=steps, policy=SimpleNamespace(head=jnp.arange(3)))
    batch = SimpleNamespace(
        reward=reward, ends=time == HORIZON - 1, time=time, next_observation=seen
    )
    return WITHOUT_BONUSES.update(state, None, HEADS, rollout, batch, jnp.int32(index), 0.1)


@jax.jit
def paid(rewards):
    """`[rounds,K]`: what the curious head's one step pays each head, from each head's reward."""

    def one_round(state, row):
        index, reward = row
        state, pay = played(state, index, reward[None], jnp.ones((1, 3, 8)), jnp.zeros(1, int))
        return state, pay[0, 2]

    first = WITHOUT_BONUSES.init(None, 3, 3)
    return jax.lax.scan(one_round, first, (jnp.arange(len(rewards)), rewards))[1]


@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e9])
@pytest.mark.parametrize(
    ("greedy", "curious", "rounds"),
    [
        ([0] * 10, 1, range(10)),
        ([0.1] * 5 + [1] * 5, 1, range(5)),
        ([1] + [0] * 9, 1, range(7, 10)),
        ([-0.6] * 10, 1, []),
        ([0] * 10, -1, []),
    ],
    ids=["never imitated", "imitated", "lost again", "no larger than the costs", "a penalty"],
)
def test_the_rounds_in_which_a_find_is_prized(greedy, curious, rounds, scale):
    found = paid(np.float32([[own, 0, curious] for own in greedy]) * scale)
    assert np.flatnonzero(found[:, 2]).tolist() == list(rounds) and not found[:, :2].any()


@functools.partial(jax.jit, static_argnums=2)
def retraced(seen, reward, length):
    """`[steps]`: where the curious head is paid short of a prize, in episodes of `HORIZON`."""
    time = jnp.arange(len(seen)) % HORIZON

    def one_round(state, row):
        return played(state, 0, *row)

    rows = (own.reshape(-1, length, *own.shape[1:]) for own in (reward, seen, time))
    pay = jax.lax.scan(one_round, WITHOUT_BONUSES.init(None, 3, 3), tuple(rows))[1]
    return pay.reshape(-1, 3, 3)[:, 2, 2] == 1


@pytest.mark.parametrize("length", [2, 3, 12])
@pytest.mark.parametrize(
    ("noise", "paid_first", "wanted"),
    [
        (0, False, [[1, 1, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]]),
        (0, True, [[0] * 4] * 3),
        (0.1, False, [[0] * 4] * 3),
    ],
    ids=["the same observations", "the greedy head was paid first", "noisy observations"],
)
def test_the_steps_that_retrace_a_find_whatever_the_rounds_length(
    length, noise, paid_first, wanted
):
    episodes = [[5, 6, 7, 0], [1, 2, 3, 0], [4, 4, 4, 0], [1, 2, 3, 0], [1, 3, 2, 0], [5, 2, 7, 0]]
    seen = np.eye(8, dtype=np.float32)[np.ravel(episodes)][:, None].repeat(3, axis=1)
    seen += np.float32(np.random.default_rng(0).normal(0, noise, seen.shape))
    reward = np.zeros((24, 3), np.float32)
    reward[7, 2], reward[1, 0] = 1, 0.1 * paid_first
    assert retraced(seen, reward, length).reshape(6, 4)[3:].tolist() == wanted


@pytest.mark.parametrize(
    ("rewards", "kept"),
    [([(0, 9), (0, 1)], 9), ([(0, 1), (0, 9)], 9), ([(0, 9), (9, 0), (0, 20)], 20)],
)
def test_a_small_find_does_not_replace_a_large_one(rewards, kept):
    finds, zeros = Finds.blank(2, 1), jnp.zeros((1, 2), jnp.uint32)
    for reward in jnp.float32(rewards):
        finds, _ = finds.after(reward[None], zeros, jnp.int32(zeros), jnp.array([True, False]))
    assert finds.prize == kept


def test_observations_share_a_mark_only_if_they_are_the_same():
    noisy = np.float32(np.random.default_rng(0).normal([0, 1e5], 0.1, (500, 2)))
    for rows in (np.eye(500), noisy, {"cell": np.arange(500) // 2, "lit": np.arange(500) % 2 > 0}):
        marks = marks_of(jax.tree.map(lambda own: jnp.stack([own, own[::-1]]), rows))
        assert len(set(marks[0].tolist())) == 500 and (marks[0] == marks[1, ::-1]).all()

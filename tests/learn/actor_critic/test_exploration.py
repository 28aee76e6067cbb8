"""The curious head is paid for a find until the greedy head has it too."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.learn.actor_critic.exploration import Exploration
from jaxpoac.learn.actor_critic.heads import exploring_heads

pytestmark = pytest.mark.usefixtures("quick_compilation")
HEADS, WITHOUT_BONUSES = exploring_heads(1.0, None, 0.7, 0.01, 1.0), Exploration(None, None)


@jax.jit
def paid(rewards):
    """`[rounds,K]`: what the curious head's one step pays each head, from each head's reward."""

    def one_round(state, row):
        index, reward = row
        steps = SimpleNamespace(reward=reward[None], ended=jnp.ones((2, 3), bool))
        rollout = SimpleNamespace(steps=steps, policy=SimpleNamespace(head=jnp.arange(3)))
        batch = SimpleNamespace(ends=steps.ended[1:])
        state, pay = WITHOUT_BONUSES.update(state, None, HEADS, rollout, batch, index, 0.1)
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

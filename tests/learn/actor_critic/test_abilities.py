"""What the default learner must keep doing: explore, and use each part of its memory.

Each task's best return is 1. The same seed and budget must fail without the part under test.
"""

import jax
import jax.numpy as jnp
import pytest

import jaxpoac
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Box

pytestmark = pytest.mark.usefixtures("quick_compilation")
LAG, CELLS, DEALT = 12, 100, 24


def learned(env, steps, **settings):
    """Narrow layers are much quicker, and change no part of the method."""
    learner = jaxpoac.actor_critic(env, steps=steps, width=32, **settings)
    return learner.run(jax.random.key(0)).estimate


def lock():
    """Random actions open it once in 4¹⁰ episodes."""
    return jaxpoac.load("lock:horizon=10,actions=4,noise=0.1")


def deep_sea():
    pytest.importorskip("gymnax")
    return jaxpoac.load("gymnax:DeepSea-bsuite:size=14", horizon=14)


def echo():
    """Give back, as a real action, a number that was shown five steps ago."""

    def reset(key):
        cue = jax.random.rademacher(key, (), jnp.float32)
        return (cue, 0), cue[None]

    def step(key, state, action):
        cue, time = state
        return (cue, time + 1), jnp.zeros(1), (time == 5) * (1 - (action[0] - cue) ** 2)

    return jaxpoac.make_env(reset, step, horizon=6, actions=Box((1,), -1, 1), observations=(1,))


def repeat_previous():
    """Name the card of `LAG` steps ago, which is further back than the traces keep order."""

    def reset(key):
        cards = jax.random.randint(key, (3 * LAG + 1,), 0, 4)
        return (cards, 0), cards[0]

    def step(key, state, action):
        cards, time = state
        right = (time >= LAG) & (action == cards[time - LAG])
        return (cards, time + 1), cards[time + 1], right / (2 * LAG)

    return jaxpoac.make_env(reset, step, horizon=3 * LAG, actions=4, observations=4)


def flash():
    """Pick the cell of a board that flashed two steps ago."""

    def reset(key):
        cell = jax.random.randint(key, (), 0, CELLS)
        return (cell, 0), jax.nn.one_hot(cell, CELLS)[:, None]

    def step(key, state, action):
        cell, time = state
        return (cell, time + 1), jnp.zeros((CELLS, 1)), 1.0 * ((time == 2) & (action == cell))

    return jaxpoac.make_env(reset, step, horizon=3, actions=CELLS, observations=(CELLS, 1))


def parity():
    """A card is dealt and another is asked for. Has that one been dealt an odd number of times?"""

    def deal(key, dealt):
        cards = jax.random.randint(key, (2,), 0, 4)
        return (dealt.at[cards[0]].add(1), cards[1]), cards

    def step(key, state, action):
        dealt, asked = state
        return *deal(key, dealt), (action == dealt[asked] % 2) / DEALT

    def reset(key):
        return deal(key, jnp.zeros(4, jnp.int32))

    cards = MultiDiscrete((4, 4), (0, 0), (2,))
    return jaxpoac.make_env(reset, step, horizon=DEALT, actions=2, observations=cards)


@pytest.mark.parametrize(
    ("task", "steps", "without"),
    [
        (lock, 150_000, {"optimism": 0}),
        (deep_sea, 150_000, {"optimism": 0}),
        (echo, 40_000, {"memory": 0}),
        (repeat_previous, 120_000, {"attention": False}),
        (flash, 40_000, {"records": False}),
        (parity, 60_000, {"counts": False}),
    ],
    ids=["lock", "deep sea", "traces", "attention", "records", "counts"],
)
def test_the_defaults_win_and_need_the_part(task, steps, without):
    env = task()
    assert learned(env, steps) > 0.9
    assert learned(env, steps, **without) < 0.7

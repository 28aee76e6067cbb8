"""Playing a policy for its episodes, or for its value alone."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.exact import playing, simulated_value
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.tables import TablePolicy
from jaxpoac.policies.uniform import UniformPolicy, is_unbounded

pytestmark = pytest.mark.usefixtures("quick_compilation")


def corridor(kind):
    """Action 1 moves on and pays 2. The second move ends the episode."""
    if kind == "jax":
        return jaxpoac.make_env(
            lambda key: (0, 0),
            lambda key, cell, action: (cell + action,) * 2 + (2.0 * action, cell + action == 2),
            horizon=4,
            actions=2,
            observations=3,
            discount=0.5,
        )
    gymnasium = pytest.importorskip("gymnasium")

    class Corridor(gymnasium.Env):
        observation_space, action_space = map(gymnasium.spaces.Discrete, (3, 2))

        def reset(self, *, seed=None, options=None):
            self.cell = 0
            return 0, {}

        def step(self, action):
            self.cell += action
            return self.cell, 2.0 * action, self.cell == 2, False, {}

    return jaxpoac.from_gymnasium(Corridor, horizon=4, discount=0.5)


@pytest.mark.parametrize("kind", ["jax", "gymnasium"])
def test_each_episode_of_a_mixture_is_one_components(kind, monkeypatch):
    monkeypatch.setattr(playing, "_GROUP_BYTES", 200)
    stay, go = np.broadcast_to(np.eye(2, dtype="f")[:, None, None], (2, 4, 3, 2))
    env, windows = corridor(kind), Windows(3, 2, 0)
    played = jaxpoac.play(env, Mixture(TablePolicy(np.stack([go, stay]), windows)), episodes=11)
    went = played.terminated
    assert 0 < went.sum() < 11
    going = [0, 1, 2, 0, 0], [1, 1, 0, 0], [2, 2, 0, 0], 2, True, False, 3
    staying = [0] * 5, [0] * 4, [0] * 4, 4, False, True, 0
    for column, if_went, otherwise in zip(played, going, staying, strict=True):
        assert column.tolist() == [if_went if own else otherwise for own in went]
    short = jaxpoac.play(env, TablePolicy(go, windows), episodes=11)
    assert short.observations.tolist() == [[0, 1, 2]] * 11


def test_a_seed_sets_the_episodes():
    env = corridor("jax")
    first, again, other = (jaxpoac.play(env, None, episodes=512, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert (first.actions != other.actions).any()
    assert first.terminated.mean() == pytest.approx(11 / 16, abs=0.06)


@pytest.mark.parametrize(
    ("policy", "episodes", "message"),
    [
        (None, 10**9, "GB.*Lower `episodes`"),
        (None, 0, "`episodes` must be"),
        (np.ones((4, 3, 2)), 1, "needs a `memory` and an `act`"),
        (TablePolicy(np.ones((4, 2, 2)), Windows(2, 2, 0)), 1, r"sizes \(2, 2\)"),
    ],
)
def test_bad_input_is_refused(policy, episodes, message):
    with pytest.raises(InputError, match=message):
        jaxpoac.play(corridor("jax"), policy, episodes=episodes)


def test_a_value_on_gymnasium_holds_only_the_current_images():
    gymnasium = pytest.importorskip("gymnasium")

    class Screen(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return np.zeros((84, 84), np.uint8), {}

        def step(self, action):
            return self.reset()[0], 1.0, False, False, {}

    env = jaxpoac.from_gymnasium(Screen, horizon=200)
    simulated_value(env, None, episodes=4)
    tracemalloc.start()
    value, peak = simulated_value(env, None, episodes=4).value, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Whole episodes would take 22 MB.
    assert value == 200 and peak < 3e6


def test_a_value_in_jax_holds_only_the_current_images_of_a_bounded_group():
    image = jnp.zeros((256, 256), jnp.float32)
    env = jaxpoac.make_env(
        lambda key: (0, image),
        lambda key, state, action: (state, image + action, 1.0, action == 1),
        horizon=1000,
        actions=2,
        observations=image.shape,
    )
    policy = UniformPolicy(env.action_space, env.observation_space)
    assert playing.largest_group(env, policy, record=False) == 255
    program = str(playing.play_in_jax.trace(env, policy, jax.random.key(0), 8, False).jaxpr)
    assert "[8,256,256]" in program and ",8,256,256]" not in program


def test_huge_bounds_stand_for_none():
    most = float(np.finfo(np.float32).max)
    box = Box((5,), (-most, -1e30, 3.0, -most, 1.0), (most, 1e30, most, -2.0, 2.0))
    drawn = np.asarray(UniformPolicy(box, Discrete(1)).act(jax.random.key(0), 0, np.zeros(64)))
    assert drawn[:, :4].tolist() == [[0, 0, 3, -2]] * 64
    assert 1 <= drawn[:, 4].min() < drawn[:, 4].max() <= 2
    assert is_unbounded(Box((2,), (-most,), (most,))) and not is_unbounded(box)

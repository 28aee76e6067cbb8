"""Ordinary environments that are easy to misread."""

import dataclasses
import enum
import json
import random
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, from_gymnasium
from jaxpoac.core.origins import suited_origins
from jaxpoac.core.spaces import Box as OwnBox
from jaxpoac.core.stored_spaces import space_from_json, space_to_json
from jaxpoac.envs.gymnasium.copies import Copies
from jaxpoac.exact import simulated_value
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.policies.gains import LinearPolicy
from jaxpoac.policies.translated import translated

gymnasium = pytest.importorskip("gymnasium")
Box, Dict, Discrete = gymnasium.spaces.Box, gymnasium.spaces.Dict, gymnasium.spaces.Discrete
Key = enum.Enum("Key", "SPEED POSITION")


class Once(gymnasium.Env):
    """One step. `show(x)` observes a uniform draw, and action 1 is right if that is over a half."""

    action_space = Discrete(2)

    def __init__(self, space=None, show=lambda x: np.float32([x]), draw=None):
        self.observation_space = Box(0, 1, (1,)) if space is None else space
        self.show, self.draw = show, draw

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = (self.draw or self.np_random).random()
        return self.show(self.x), {}

    def step(self, action):
        return self.show(self.x), float(action == (self.x > 0.5)), True, False, {}


def once(*given, **options):
    return from_gymnasium(lambda: Once(*given), horizon=1, **options)


def clock(start=1.7e9, dtype=np.float64, **options):
    show = lambda x: np.array([x > 2, start + dtype(60 * x)], dtype)  # noqa: E731
    return once(Box(0, 2**62, (2,), dtype), show, **options)


def blank_policy(learner):
    shapes = jax.eval_shape(lambda: learner.result(learner.init(jax.random.key(0))).policy)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def test_a_saved_policy_takes_a_clocks_own_readings(tmp_path):
    env = clock()
    assert env.observation_space.origin == (0, 1.7e9)
    env = dataclasses.replace(env, declared_actions=OwnBox((1,)))
    echo = LinearPolicy(np.array([[[0.0, 1]]]), np.zeros(1), VectorWindows((2,), (1,), 0))
    jaxpoac.save_policy(translated(echo, env.observation_space, OwnBox((1,))), tmp_path / "p.npz")
    for policy in (jaxpoac.load_policy(tmp_path / "p.npz", own) for own in (None, env)):
        carry = policy.memory.first(np.array([0, 1.7e9 + 12.5]))
        assert policy.act(jax.random.key(0), 0, carry).tolist() == [12.5]


def test_a_policy_keeps_its_origin_in_an_environment_that_has_another():
    learner = jaxpoac.ppo(clock(), memory=0, width=8)
    later = clock(1.7e9 + 36_000)
    assert later.observation_space.origin != clock().observation_space.origin
    seen = jaxpoac.play(later, blank_policy(learner), episodes=12).observations[:, 0, 1]
    assert len({*seen}) == 12 and (abs(seen - 36_030) <= 30).all()


@pytest.mark.parametrize(
    ("dtype", "start", "options"),
    [(np.int64, 17 * 10**11, {}), (np.float64, 1e7, {"hide": [0]})],
)
def test_readings_keep_their_differences(dtype, start, options):
    with Copies(clock(start, dtype, **options), 1) as copies:
        seen = copies.reset(np.ones(1, bool), [3])[0, -1]
    assert seen == pytest.approx(dtype(60 * np.random.default_rng(3).random()), abs=1e-5)


def test_only_what_would_be_lost_gets_an_origin():
    x = np.random.default_rng(0).random(20)
    columns = [1.7e9 + 60 * x, 1e9 * x, 0 * x + 1e9 + 0.1, 1e6 + (x > 0.5), 1 + 1e-9 * x]
    columns += [np.where(x > 0.5, np.inf, x), np.nan * x]
    assert suited_origins(np.transpose(columns)).tolist() == [1.7e9] + [0] * 6


def test_an_origin_is_taken_off_once_and_is_stored():
    box = OwnBox((2,), origin=(0, 1.7e9))
    assert box.encode(box.cast([0.5, 1.7e9 + 1])).tolist() == [0.5, 1]
    assert jax.jit(box.cast)(np.array([0.5, 1.7e9 + 1280])).tolist() == [0.5, 1280]
    assert space_from_json(space_to_json(box), "observations", OwnBox((2,))) == box
    assert space_from_json(space_to_json(OwnBox((2,))), "observations", box).origin == ()
    with pytest.raises(InputError, match="damaged: its origin"):
        space_from_json(json.dumps(json.loads(space_to_json(box)) | {"origin": [1]}), "x")


def own_env(show, observations=(2,), **options):
    reset = lambda key: (0, show(jax.random.randint(key, (), 0, 60)))  # noqa: E731
    step = lambda key, state, action: (*reset(key), 1.0)  # noqa: E731
    return jaxpoac.make_env(reset, step, horizon=2, actions=2, observations=observations, **options)


def test_an_offset_that_cannot_be_taken_off_is_refused_by_its_coordinate():
    with pytest.raises(InputError, match=r"Coordinate 1 .* is near 1.7e\+18"):
        clock(17 * 10**17, np.int64)
    with pytest.raises(InputError, match=r"observation\[1\] stays so close to 1700000000 "):
        own_env(lambda x: jnp.array([x, 1_700_000_000 + x]))
    own_env(lambda x: jnp.array([x, 10**7 * x]))
    told = np.stack([np.ones((2, 8)), 1.7e9 + np.arange(16).reshape(2, 8)], axis=-1)
    with pytest.raises(InputError, match=r"observations\[:, :\]\[1\] stays so close"):
        OwnBox((2,)).check("observations", told, {"steps + 1": 2, "episodes": 8})


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
@pytest.mark.parametrize("kind", ["copy", "function", "vector"])
def test_copies_with_a_generator_of_their_own_play_different_episodes(make, kind):
    build = lambda: Once(draw=make(0))  # noqa: E731
    sources = {"copy": build(), "function": build}
    env = from_gymnasium(
        sources.get(kind) or gymnasium.vector.SyncVectorEnv([build] * 4), horizon=1
    )
    first, again, other = (
        jaxpoac.play(env, None, episodes=12, seed=seed).observations[:, 0, 0] for seed in (0, 0, 1)
    )
    assert len({*first, *other}) == 24 and first.tolist() == again.tolist()


def test_a_global_generator_is_left_to_its_user():
    np.random.seed(5)
    env = once(None, lambda x: np.float32([x]), types.SimpleNamespace(random=np.random.random))
    np.random.seed(5)
    seen = jaxpoac.play(env, None, episodes=12).observations[:, 0, 0]
    assert seen == pytest.approx(np.random.RandomState(5).random(12))


def test_a_policy_of_other_spaces_is_refused():
    learner = jaxpoac.ppo(own_env(lambda x: jnp.zeros((2, 3)), (2, 3)), memory=0)
    for use in (jaxpoac.play, simulated_value):
        with pytest.raises(InputError, match=r"policy is for observations .*\[2, 3\].*\[3, 2\]"):
            use(own_env(lambda x: jnp.zeros((3, 2)), (3, 2)), blank_policy(learner))


def test_faulty_observations_give_no_value():
    in_jax = own_env(lambda x: jnp.array([0, jnp.where(x < 30, jnp.nan, 0)]))
    for env in (once(None, lambda x: np.float32([np.nan if x < 0.5 else 0])), in_jax):
        with pytest.raises(InputError, match="observation that is NaN"):
            jaxpoac.play(env, None, episodes=12)
        with pytest.raises(InputError, match="observation that is NaN"):
            simulated_value(env, None, episodes=12)
    with pytest.raises(InputError, match="mask allowed nothing"):
        jaxpoac.play(own_env(lambda x: x, 60, action_mask=lambda x: jnp.full(2, x < 30)), None)


class Keyed(Once):
    action_space = Dict({Key.SPEED: Discrete(2), Key.POSITION: Discrete(1, start=4)})

    def __init__(self):
        space = Dict({Key.SPEED: Discrete(3), Key.POSITION: Discrete(3), 0: Discrete(3)})
        super().__init__(space, lambda x: {Key.SPEED: 1, Key.POSITION: 2, 0: 0})

    def step(self, action):
        return self.show(0), float(action[Key.POSITION]), True, False, {}


@pytest.mark.parametrize("vector", [False, True])
def test_keys_with_no_order_go_by_their_names(vector):
    env = from_gymnasium(
        gymnasium.vector.SyncVectorEnv([Keyed] * 3) if vector else Keyed, horizon=1
    )
    played, wanted = (
        jaxpoac.play(env, None, episodes=4),
        {"0": 0, "Key.POSITION": 2, "Key.SPEED": 1},
    )
    assert jax.tree.map(lambda leaf: leaf[0, 0], played.observations) == wanted
    assert (played.returns == 4).all()
    assert env.observation_space.cast(Keyed().show(0)) == wanted


def test_a_discount_stands_in_for_a_time_limit():
    class Endless(Once):
        def step(self, action):
            return self.show(0), 1.0, False, False, {}

    env = from_gymnasium(Endless, discount=0.8)
    assert simulated_value(env, None, episodes=4).value == pytest.approx(5, abs=1e-5)


def test_a_subprocess_gets_an_id_that_another_wraps(monkeypatch):
    make, spec = gymnasium.make, gymnasium.envs.registration.EnvSpec
    inner = spec("Inner-v0", "gymnasium.envs.toy_text:FrozenLakeEnv", kwargs={"map_name": "8x8"})
    for one in (inner, spec("Outer-v0", lambda: make("Inner-v0"), max_episode_steps=3)):
        monkeypatch.setitem(gymnasium.registry, one.id, one)
    # Only these two, so that the subprocess imports no test.
    for name in gymnasium.registry.keys() - {"Inner-v0", "Outer-v0"}:
        monkeypatch.delitem(gymnasium.registry, name)
    here, there = (
        jaxpoac.play(from_gymnasium("Outer-v0", subprocesses=count), None, episodes=12)
        for count in (0, 1)
    )
    assert here.observations.max() >= 8 and (here.observations == there.observations).all()


def test_each_episode_of_play_keeps_its_video(monkeypatch, tmp_path):
    class Filmed(Once):
        render_mode = "rgb_array"

    names = []

    class Recorder(gymnasium.wrappers.RecordVideo):
        def start_recording(self, name):
            names.append(name)

    monkeypatch.setitem(sys.modules, "moviepy", types.ModuleType("moviepy"))
    with pytest.warns(UserWarning, match="Overwriting"):
        env = from_gymnasium(
            lambda: Recorder(Filmed(), tmp_path, lambda _: True), horizon=1, action_mask=False
        )
        jaxpoac.play(env, None, episodes=5)
    assert len(names) == len(set(names)) == 5


def test_clipped_rewards_are_noted():
    class AtariVectorEnv(gymnasium.vector.SyncVectorEnv):
        """ALE's keeps no record of whether it clips."""

    def note(source):
        return from_gymnasium(source, horizon=1, observe_reward=True).value_note

    clipped = lambda: gymnasium.wrappers.ClipReward(Once(), -1, 1)  # noqa: E731
    assert note(Once) is None and jaxpoac.load("tiger").value_note is None
    assert "ClipReward" in note(clipped) == note(gymnasium.vector.SyncVectorEnv([clipped]))
    ale = AtariVectorEnv([Once])
    assert "±1 unless" in note(ale)
    ale.spec = gymnasium.envs.registration.EnvSpec("ALE/Pong-v5")
    assert "Pass reward_clipping=False" in note(ale)
    ale.spec.kwargs["reward_clipping"] = False
    assert note(ale) is None


class Creeping(gymnasium.Env):
    """A reading that starts on one of 30 `days`, and rises by `tick`. The last one is invalid."""

    observation_space, action_space = Box(0, np.inf, (1,), np.float64), Discrete(2)

    def __init__(self, day, tick):
        self.day, self.tick = day, tick

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now, self.left = 1.7e9 + self.day * self.np_random.integers(30), 12
        return np.array([self.now]), {}

    def step(self, action):
        self.now, self.left = self.now + self.tick, self.left - 1
        return np.array([self.now if self.left else np.nan]), 1.0, not self.left, False, {}


def test_a_clock_with_a_random_start_keeps_its_ticks_or_is_refused():
    env = from_gymnasium(lambda: Creeping(86_400, 1), horizon=20)
    with Copies(env, 1) as copies:
        first = copies.reset(one := np.ones(1, bool), [0])
        assert copies.step(np.zeros(1, int), one).observation - first == 1
    # No policy reads an episode's last observation.
    assert simulated_value(env, None, episodes=2).value == 12
    with pytest.raises(InputError, match=r"Coordinate 0 .* no one offset"):
        from_gymnasium(lambda: Creeping(86_400, 1e-4), horizon=20)


def test_a_reading_near_twice_the_origin_is_measured_once():
    box, readings = OwnBox((1,), origin=(2000.0,)), np.arange(3900.0, 4100)[:, None]
    np.testing.assert_allclose(box.encode(box.cast(readings)), readings - 2000, atol=32)


def test_a_generator_in_a_closure_is_seeded_too():
    def make():
        rng = np.random.default_rng(0)
        return Once(show=lambda x: np.float32([rng.random()]))

    seen = jaxpoac.play(from_gymnasium(make, horizon=1), None, episodes=20).observations
    assert len({*seen[:, 0, 0]}) == 20

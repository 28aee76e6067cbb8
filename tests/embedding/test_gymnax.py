import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.errors import InputError
from jaxpoac.envs.gymnax.adapter import from_gymnax, load_gymnax
from jaxpoac.envs.gymnax.export import to_gymnax

KEY = jax.random.key(0)


@pytest.fixture
def gymnax():
    return pytest.importorskip("gymnax")


def rollout(env, actions):
    def advance(state, action):
        state, observation, reward = env.step(KEY, state, action)
        return state, (observation, reward)

    return jax.lax.scan(advance, env.reset(KEY)[0], jnp.asarray(actions))[1]


class Corridor:
    """Pays the number of the cell reached, and restarts at cell `params`, as gymnax would."""

    default_params = 3

    def __init__(self, flags, stride=1, steered=False):
        self.flags, self.stride, self.steered = flags, stride, steered

    def action_space(self, params):
        return SimpleNamespace(n=2, shape=())

    def observation_space(self, params):
        return SimpleNamespace(n=9, shape=())

    def reset(self, key, params):
        return jnp.int32(0), jnp.int32(0)

    def step(self, key, cell, action, params):
        cell += self.stride + (action if self.steered else 0)
        done = cell >= params
        following = jnp.where(done, 0, cell)
        flags = {"done": [done], "terminated": [done, False], "truncated": [False, done]}
        return following, following, cell, *flags[self.flags], {}


@pytest.mark.parametrize("flags", ["done", "terminated", "truncated"])
def test_five_and_six_values_hold_after_the_end(flags):
    env = from_gymnax(Corridor(flags), horizon=7)
    observations, rewards = rollout(env, [0] * 7)
    assert env.observations == 10
    assert observations.tolist() == [1, 2, 9, 9, 9, 9, 9]
    assert rewards.tolist() == [1, 2, 3, 0, 0, 0, 0]
    assert rewards.dtype == jnp.float32


def test_the_horizon_is_inferred_only_where_nothing_can_change_it():
    assert from_gymnax(Corridor("done"), 5).horizon == 5
    for env in (Corridor("done", steered=True), Corridor("done", stride=0)):
        with pytest.raises(InputError, match=r"no fixed length.*`horizon"):
            from_gymnax(env)


def test_the_horizon_under_a_transformation():
    assert jax.jit(lambda: from_gymnax(Corridor("done"), 4).horizon)() == 4
    with pytest.raises(InputError, match=r"Traced params.*horizon="):
        jax.vmap(lambda end: from_gymnax(Corridor("done"), end))(jnp.arange(2))


def test_params_can_be_mapped_over():
    def total(end):
        return rollout(from_gymnax(Corridor("done"), end, horizon=5), [0] * 5)[1].sum()

    assert jax.vmap(total)(jnp.array([1, 2, 4])).tolist() == [1, 3, 10]


@pytest.mark.parametrize(
    ("text", "horizon", "observations"),
    [
        (" deepsea-BSUITE : Size = 5 ,", 5, (5, 5)),
        ("MemoryChain-bsuite:memory-length=3", 4, (3,)),
        ("CartPole-v1", 500, (4,)),
        ("CartPole-v1:max_steps_in_episode=70", 70, (4,)),
        ("CartPole-v1:horizon=30,gravity=5", 30, (4,)),
        ("CartPole-v1:horizon=30,hide=1+3,discount=0.9", 30, (2,)),
    ],
)
def test_options_reach_the_constructor_and_the_params(gymnax, text, horizon, observations):
    env = load_gymnax(text)
    assert (env.horizon, env.observations, env.actions) == (horizon, observations, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DeepSea", "Did you mean 'DeepSea-bsuite'"),
        ("DeepSea-bsuite:siz=4", "Did you mean 'size'"),
        ("DeepSea-bsuite:size=4.5", "size must be a whole number"),
        ("DeepSea-bsuite:size=4,size=5", "twice"),
        ("DeepSea-bsuite:size", "needs a value"),
        ("DeepSea-bsuite:deterministic=maybe", "true or false"),
        ("DeepSea-bsuite:size=-1", "could not build DeepSea-bsuite:size=-1"),
        ("CartPole-v1:gravity=nan", "gravity must be a number"),
        ("CartPole-v1:horizon=3,hide=4", "`hide` must be a whole number from 0 to 3"),
        ("CartPole-v1:horizon=3,hide=0+1+2+3", "Leave at least one"),
        ("CartPole-v1:horizon=3,hide=speed", "hide lists coordinates"),
        ("CartPole-v1:max_steps_in_episode=1e6", "at most 100,000. Pass `horizon`"),
        ("CartPole-v1:length=1..0.5", "length needs two numbers in order"),
        ("CartPole-v1:length=1..2,length=3", "twice"),
        ("DeepSea-bsuite:size=3..5", "size takes one value"),
    ],
)
def test_bad_text_is_refused(gymnax, text, message):
    with pytest.raises(InputError, match=message):
        load_gymnax(text)


@pytest.mark.parametrize("x64", [False, True])
def test_deep_sea_pays_once_under_strict_settings(gymnax, x64):
    text = "DeepSea-bsuite:size=4,randomize_actions=False,unscaled_move_cost=0.04"
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"):
        env = load_gymnax(text, horizon=9)
        observations, rewards = jax.jit(rollout)(env, np.ones(9, np.int32))
    np.testing.assert_allclose(rewards, [-0.01, -0.01, -0.01, 0.99, 0, 0, 0, 0, 0], atol=1e-6)
    assert observations.sum(axis=(1, 2)).tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 0]


def test_an_exported_task_restarts_at_its_horizon(gymnax):
    lock = jaxpoac.load("lock:horizon=2,noise=0")
    env, params = to_gymnax(lock)
    assert isinstance(env, gymnax.environments.environment.Environment)
    assert env.action_space(params).n == env.num_actions == 4

    def episode(actions):
        def advance(state, action):
            observation, state, reward, done, *_ = env.step(KEY, state, action, params)
            return state, (observation, reward, done)

        return jax.lax.scan(advance, env.reset(KEY, params)[1], jnp.tile(actions, 2))[1]

    observations, rewards, done = jax.vmap(episode)(np.indices((4, 4)).reshape(2, -1).T)
    assert observations.shape[2:] == env.observation_space(params).shape == (2,)
    assert (observations.sum(axis=-1) == 1).all()
    assert (done == np.array([False, True, False, True])).all()
    # One of the sixteen combinations opens the lock, in both episodes.
    assert rewards.sum(axis=0).tolist() == [0, 1, 0, 1]


def test_an_exported_task_comes_back(gymnax):
    env = from_gymnax(*to_gymnax(jaxpoac.load("lock:horizon=3"), one_hot=False))
    assert (env.horizon, env.observations, env.actions) == (3, 3, 4)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnax", None)
    with pytest.raises(InputError, match=r"extra 'gymnax'.* -m pip install gymnax$"):
        load_gymnax("DeepSea-bsuite")


def test_a_class_is_refused_in_place_of_its_instance(gymnax):
    with pytest.raises(jaxpoac.InputError, match="must be a gymnax environment, not <class"):
        jaxpoac.from_gymnax(gymnax.environments.CartPole, horizon=2)

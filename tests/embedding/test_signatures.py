import functools

import jax
import jax.numpy as jnp
import pytest

import jaxpoac
from jaxpoac import InputError
from jaxpoac.learn.collection.episodes import play

STATE = {"cell": jnp.int32(0)}


def begin(key):
    return STATE, 0


def build(reset, step, observations=2):
    env = jaxpoac.make_env(reset, step, horizon=3, actions=2, observations=observations)
    return jaxpoac.ucbvi(env, batch=8, rounds=2)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ((STATE, 0, 0.0, False, False), "returned 5 values, not 3 or 4"),
        ((STATE, 0, 0.0, ()), "a tuple as terminated"),
        ((STATE, 0, 0.0, jnp.zeros(2, bool)), r"bool\[2\] as terminated"),
        (None, "returned None, not a tuple"),
        ((STATE, 0.0, 0.0), r"float32\[\] as observation, but observations=2 means one integer"),
        ((STATE, jnp.zeros(1, int), 0.0), r"int32\[1\] as observation"),
        ((0, STATE, 0.0), "a dict as observation"),
        ((STATE, 0, jnp.zeros(1)), r"float32\[1\] as reward"),
        ((STATE, 0, 1j), r"complex64\[\] as reward"),
        ((STATE, 0, None), "None as reward"),
        (((0,), 0, 0.0), "changed the structure of the state"),
        (({"cell": 0.5}, 0, 0.0), r"state\['cell'\] from reset's int32\[\] to float32\[\]"),
        (({"cell": jnp.int8(0)}, 0, 0.0), r"int32\[\] to int8\[\]"),
        (({"cell": jnp.zeros(2, int)}, 0, 0.0), r"int32\[\] to int32\[2\]"),
        (("left", 0, 0.0), "failed when JAX traced it"),
    ],
)
def test_a_wrong_step_is_named(outputs, message):
    def move(key, state, action):
        return outputs

    with pytest.raises(InputError, match=f"step function, move, .*{message}"):
        build(begin, move)


@pytest.mark.parametrize("bind", [functools.partial, jax.tree_util.Partial])
def test_a_wrong_reset_is_named_through_its_wrapper(bind):
    def start(position, key):
        return position

    with pytest.raises(InputError, match=r"reset function, start, returned float32\[2\], not a"):
        build(bind(start, jnp.ones(2)), begin)


def test_python_branches_and_missing_arguments_are_named():
    def branching(key, state, action):
        return state, 1 if action else 0, 0.0

    with pytest.raises(InputError, match=r"branching, failed .*TracerBoolConversionError"):
        build(begin, branching)
    with pytest.raises(InputError, match=r"begin, failed .*step\(key, state, action\)"):
        build(begin, begin)


def test_a_vector_must_have_its_declared_shape():
    env = jaxpoac.make_env(
        lambda key: (0, jnp.zeros(3)), begin, horizon=3, actions=2, observations=(4,)
    )
    with pytest.raises(InputError, match=r"reset function.*float32\[3\].*shape \(4,\)"):
        env.simulator()


@pytest.mark.parametrize("x64", [False, True])
def test_python_numbers_booleans_and_keys_are_welcome(x64):
    def start(key):
        return (0, jnp.float32(0), jax.random.randint(key, (), 0, 2), key, None), False

    def move(key, state, action):
        return [(action, 1.5, action, key, None), action == 1, 1]

    @jax.jit
    def first_round(learner):
        request = learner.ask(learner.init(jax.random.key(0)))
        return play(learner.env, request.probe, request.plan, 3)

    with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"):
        episodes = first_round(build(start, move))
    assert (episodes.observation[1:] == episodes.action).all()
    assert (episodes.reward == 1).all()
    assert (episodes.observation.dtype, episodes.reward.dtype) == (jnp.int32, jnp.float32)

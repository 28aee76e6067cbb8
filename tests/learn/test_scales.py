"""Shifts, penalties and sentinels leave the best policy as it is, and the searches find it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxpoac
from jaxpoac.learn.provable.endings import by_chance
from jaxpoac.learn.provable.features import slots
from jaxpoac.learn.provable.features.rewards import penalties

pytestmark = pytest.mark.usefixtures("quick_compilation")
HORIZON = 4
PLAIN = {"shift": 0, "penalty": 0, "hazard": 0, "fatal": 0, "far": 10}
CASES = [
    {"shift": 1e4},
    {"shift": -1e4},
    {"penalty": 100},
    {"penalty": 1e9, "shift": 1e4},
    {"penalty": 1e9, "hazard": 0.1},
    {"shift": 1e4, "hazard": 0.1},
    {"shift": -1e4, "hazard": 0.1},
    {"shift": 1e4, "fatal": 1},
]
SENTINELS = [{"far": far} for far in (1e6, 1e20, np.finfo(np.float32).max, np.inf)]


def reset(vectors, task, key):
    """The cue is 1 where a sensor reads 3, or `far` for nothing, and 0 where it reads 1."""
    place = jax.random.randint(key, (), 0, 4)
    cue = place // 2
    return cue, jnp.float32([1, 1, 3, task["far"]])[place, None] if vectors else cue


def step(vectors, task, key, cue, action):
    """Naming the cue pays 1, naming the other may be fatal, and action 2 costs the penalty."""
    key, end_key = jax.random.split(key)
    reward = (action == cue) - task["penalty"] * (action == 2) + task["shift"]
    ends = jax.random.uniform(end_key) < task["hazard"] + task["fatal"] * (action == 1 - cue)
    return *reset(vectors, task, key), reward, ends


# One pair of functions for each kind of observation, so that the cases share a compilation.
FUNCTIONS = {
    vectors: [lambda *given, f=f, vectors=vectors: f(vectors, *given) for f in (reset, step)]
    for vectors in (False, True)
}


def choices(build, case, observations, steps):
    vectors = observations.ndim > 1
    task = jax.tree.map(jnp.float32, PLAIN | case)
    env = jaxpoac.make_env(
        *(Partial(function, task) for function in FUNCTIONS[vectors]),
        horizon=HORIZON,
        actions=3,
        observations=(1,) if vectors else 2,
    )
    result = build(env, steps=steps, rounds=12).run(jax.random.key(0))
    assert result.status == jaxpoac.Status.OK
    return at_every_step(result.policy, observations).tolist()


@jax.jit
def at_every_step(policy, observations):
    carry = policy.memory.first(observations)
    return jax.vmap(lambda step: policy.act(jax.random.key(0), step, carry))(jnp.arange(HORIZON))


@pytest.mark.parametrize("case", CASES + SENTINELS, ids=str)
def test_the_feature_search_names_every_cue(case):
    readings = np.float32([[1], [3], [(PLAIN | case)["far"]]])
    assert choices(jaxpoac.provable, case, readings, 10_000) == [[0, 1, 1]] * HORIZON


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_table_search_names_every_cue(case):
    assert choices(jaxpoac.disprovable, case, np.arange(2), 10_000) == [[0, 1]] * HORIZON


def test_only_avoidable_losses_are_penalties():
    action = np.arange(8).reshape(1, 1, 8) % 2
    found = jax.jit(lambda reward: penalties(reward[None, None], action, 2, action >= 0))
    loss, prize = np.float32([[1, -1e9, 0, -1e9, 1, 0, 0, -50], [0, 0, 0, 0, 0, 0, 1e3, 999]])
    np.testing.assert_array_equal(found(loss).ravel(), loss < 0)
    assert not found(prize).any()


def test_a_risk_too_faint_for_any_one_step_is_no_chance():
    variance = np.full((10, 2), 100.0, np.float32)
    faint = np.tile(np.float32([20, -20]), (10, 1))
    assert jax.jit(by_chance)(faint * np.float32([[1], [-1]] * 5), variance)
    assert not jax.jit(by_chance)(faint, variance)


def test_a_sentinel_seen_alone_keeps_its_slot_when_readings_arrive():
    admit, key = jax.jit(slots.admit), jax.random.key(0)
    nothing, readings = np.float32([[[[0, 0, 1e20]] * 2], [[[0, 0, 2], [0, 0, 4]]]])
    early = admit(slots.empty_map(1, 3, 2), key, nothing, True)
    later = admit(early, key, readings, False)
    assert early.pack(nothing).tolist() == later.pack(nothing).tolist() == [[[2, 0]] * 2]
    assert later.pack(readings).tolist() == [[[0.5, 0], [1, 0]]]

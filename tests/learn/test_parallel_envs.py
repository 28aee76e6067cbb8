"""What parallel environments simulate, counted by the environment itself."""

import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from jaxpoac.learn.selection.parallel_budget import Rounds

pytestmark = pytest.mark.usefixtures("quick_compilation")
HORIZON = 64


@pytest.fixture(scope="module")
def counting():
    """A learner, the calls of its environment, and the precisions that those were traced with."""
    calls, precisions = collections.Counter(), set()

    def note(name, key):
        precisions.add(jax.config.values["jax_default_matmul_precision"])
        jax.debug.callback(lambda _: calls.update([name]), jax.random.key_data(key))

    def reset(key):
        note("reset", key)
        return jnp.int32(0), jnp.int32(0)

    def step(key, time, action):
        note("step", key)
        return time + 1, jnp.int32(0), jnp.float32(action)

    env = jaxpoac.make_env(reset, step, horizon=HORIZON, actions=2, observations=1)
    learner = jaxpoac.actor_critic(env, memory=0, steps=10**5, batch=16, width=4)
    state, collect = learner.init(jax.random.key(0)), jax.jit(type(learner)._collect)
    precisions.clear()

    def play(state, round):
        calls.clear()
        with jax.default_matmul_precision("bfloat16"):
            played = jax.block_until_ready(collect(learner, state._replace(round=jnp.int32(round))))
        jax.effects_barrier()
        return played, state._replace(collection=played.state)

    return learner, state, play, calls, precisions


def test_measuring_steps_only_what_it_counts_and_no_product_is_rounded(counting):
    learner, state, play, calls, precisions = counting
    first, measured = learner.budget.learning_rounds, learner.budget.measured
    played, state = play(state, first)
    assert calls["step"] == played.taken.sum() == 32 * measured and measured < 16
    assert calls["reset"] == measured
    played, _ = play(state, first + 1)
    assert calls["reset"] == 2 * measured == measured + played.whole.sum()
    assert precisions == {"highest"}


def test_episodes_of_one_length_are_put_out_of_step_and_the_cut_ones_do_not_count(counting):
    _, state, play, *_ = counting
    for round in range(4):
        played, state = play(state, round)
        assert (played.evidence.time[played.whole] == HORIZON - 1).all()
    assert len(set(played.evidence.time[0].tolist())) == 16


def test_a_probe_is_uniform_whatever_the_policy_wants(counting):
    learner, state, *_ = counting
    request = learner.ask(state)
    assert 0 < (request.probe >= 0).sum() < (request.policy.head == 0).sum()
    variables = jax.tree.map(np.array, request.policy.variables)
    variables["params"]["last"]["bias"][:6] = [50, 0] * 3
    policy = dataclasses.replace(request.policy, variables=variables)
    request = dataclasses.replace(request, policy=policy, probe=jnp.arange(16) % 2 - 1)
    first = request.cursor, np.zeros(16, np.int32), request.ended
    actions = np.array([request.act(np.int32(step), *first)[1] for step in range(32)])
    assert not actions[:, ::2].any() and 0.4 < actions[:, 1::2].mean() < 0.6


@given(st.integers(1, 10**5), st.integers(0, 6), st.integers(400, 10**4))
def test_evaluation_takes_under_a_tenth_of_learning(horizon, doublings, episodes):
    batch = 16 << doublings
    steps = max(episodes * (horizon + 32), 1000 * batch)
    budget = Rounds(32, 6, horizon, 1.0).divide(steps, batch)
    evaluated = (budget.rounds - budget.learning_rounds) * budget.measured
    assert evaluated <= budget.learning_rounds * batch / 10

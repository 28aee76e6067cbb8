import jax
import numpy as np
import pytest

import jaxpoac


def test_traces_summarise_an_episode():
    traces = jaxpoac.traces((1,), 2)
    carry = traces.first(np.array([3.0]))
    for action, seen in [(1, -2.0), (0, 0.0)]:
        carry = traces.advance(carry, action, np.array([seen]))
    assert carry.event.tolist() == [0, 1, 0, 0, 0] and carry.latch.tolist() == [-2, 1, 1, 0, -2]
    assert carry.total.tolist() == [1, 1, 1, 0, -2]
    np.testing.assert_allclose(carry.recency, [-1.9, 1, 0.95, 0, -1.9])
    assert carry.recent[:7].tolist() == [-2, 0, 1, 3, 0, 0, 0]
    assert (carry.first, carry.change, carry.time) == (3, 2, 2)


def test_they_take_gymnaxs_spaces_and_map_over_environments():
    env, params = pytest.importorskip("gymnax").make("CartPole-v1")
    traces = jaxpoac.traces(env.observation_space(params), env.action_space(params))
    seen = np.ones((5, 4), np.float32)
    carry = jax.eval_shape(jax.vmap(traces.first), seen)
    assert jax.eval_shape(jax.vmap(traces.read), carry, seen).shape == (5, traces.size)

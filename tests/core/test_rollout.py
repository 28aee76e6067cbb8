import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from jaxpoac.core.env import Outcome
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.core.spaces import Box, Discrete, as_space
from jaxpoac.memory.rollout import rollout


@pytree_dataclass
class Votes:
    """A user's memory, for one episode: a fading count of each sound, and the steps so far."""

    kept: float

    def first(self, observation):
        return {"votes": jnp.zeros(2), "steps": jnp.int32(0)}

    def advance(self, carry, action, observation):
        votes = self.kept * carry["votes"] + jnp.eye(2)[observation]
        return {"votes": votes, "steps": carry["steps"] + 1}


@pytree_dataclass
class Majority:
    memory: Votes

    def act(self, key, step, carry):
        return jnp.where(carry["steps"] < 3, 0, 2 - carry["votes"].argmax(axis=-1))


@pytest.mark.parametrize(("kept", "right"), [(1.0, 0.85**3 + 3 * 0.85**2 * 0.15), (0.0, 0.85)])
def test_a_memory_from_outside_the_package_drives_a_rollout(kept, right):
    tiger = jaxpoac.load("tiger:horizon=4,discount=1")
    value, error = jaxpoac.exact.simulated_value(tiger, Majority(Votes(kept)))
    assert value == pytest.approx(-3 + 10 * right - 100 * (1 - right), abs=4 * error)


class TestEndings(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_an_episode_holds_its_last_observation_and_earns_nothing_more(self):
        def play(step, states, position, action):
            ones = jnp.ones(3, jnp.int32)
            flags = step == jnp.array([0, 9, 1]), step == jnp.array([1, 1, 1])
            return states, Outcome((step + 1) * ones % 2, jnp.ones(3), *flags)

        def run(first):
            return rollout(Votes(1.0), lambda *_: first, play, (None, first), 3, True)

        played = self.variant(run)(jnp.zeros(3, jnp.int32))
        assert played.observation.T.tolist() == [[0, 1, 1, 1], [0, 1, 0, 0], [0, 1, 0, 0]]
        assert played.live.sum(axis=0).tolist() == played.returns(1.0, 3).tolist() == [1, 2, 2]
        assert played.truncated[-1].tolist() == [False, True, False]


@given(st.integers(1, 5), st.lists(st.integers(-2, 6), min_size=4, max_size=4))
def test_counts_check_count_and_encode(n, values):
    space, values = as_space(n), np.array(values)
    assert (space, space.count, space.width, space.sizes) == (Discrete(n), n, n, n)
    assert space.contains(values).tolist() == [value in range(n) for value in values]
    np.testing.assert_array_equal(space.encode(values), values[:, None] == np.arange(n))


@pytest.mark.parametrize("shape", [(), (3,), (2, 2)])
def test_shapes_check_and_encode(shape):
    space, values = as_space(list(shape)), np.random.default_rng(0).normal(size=(5, *shape))
    assert (space, space.count, space.sizes) == (Box(shape), None, shape)
    np.testing.assert_allclose(space.encode(values), values.reshape(5, space.width), rtol=1e-6)
    values.reshape(5, -1)[3, -1] = np.nan
    assert jax.jit(space.contains)(values).tolist() == [True, True, True, False, True]

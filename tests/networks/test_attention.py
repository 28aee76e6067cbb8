"""Attention, against a plain loop over each episode's events."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.core.pytrees import select, take
from jaxpoac.networks.memories.attention import Attention
from jaxpoac.networks.memories.base import Recall

pytestmark = pytest.mark.usefixtures("quick_compilation")
OBSERVED, STEPS, STREAMS = 3, 24, 3


def play(attention, variables, seen, begins):
    """Every step's `Recall`, for `[L,N]` observations."""

    def step(recall, seen, begins):
        ring, event = select(begins, (attention.first(), attention.first_event()), recall[:2])
        event = attention.event(event, seen, seen, jnp.zeros(1))
        ring, found = attention.step(variables, ring, event, seen)
        return (Recall(ring, event, found),) * 2

    blank = Recall(attention.first(), attention.first_event(), jnp.zeros(4 * (OBSERVED + 1)))
    first = jax.vmap(lambda: blank, axis_size=seen.shape[1])()
    return jax.lax.scan(lambda now, row: jax.vmap(step)(now, *row), first, (seen, begins))[1]


def random_case(reach, seed=0):
    rng, attention = np.random.default_rng(seed), Attention(OBSERVED, OBSERVED, 1, 0, reach)
    shapes = jax.eval_shape(attention.init, jax.random.key(0))
    variables = jax.tree.map(lambda leaf: np.float32(0.2 * rng.normal(size=leaf.shape)), shapes)
    seen = np.float32(rng.normal(size=(STEPS, STREAMS, OBSERVED)))
    return attention, variables, seen, rng.random((STEPS, STREAMS)) < 0.12


@pytest.mark.parametrize("reach", [5, 200])
def test_training_finds_what_acting_found_across_rounds_and_resets(reach):
    attention, variables, seen, begins = random_case(reach)
    played = play(attention, variables, seen, begins)
    later = take(played, slice(10, None))
    unroll = jax.jit(attention.unroll)
    np.testing.assert_allclose(
        unroll(variables, played.state[9], later.event), later.output, atol=1e-5
    )


def test_nothing_of_one_episode_is_visible_in_the_next():
    attention, variables, seen, begins = random_case(200)
    begins[12], other = True, seen.copy()
    other[:12] += 5
    found = [play(attention, variables, own, begins).output for own in (seen, other)]
    np.testing.assert_array_equal(found[0][12:], found[1][12:])
    assert np.abs(found[0][11] - found[1][11]).max() > 0.1


def test_sharp_heads_find_a_lag_and_a_reversal():
    attention, variables, seen, begins = random_case(30)
    params = jax.tree.map(np.zeros_like, variables["params"])
    # Coordinate 0 comes on at step 8. Its clock, at slope 2 and offset -1, then counts back.
    seen[:, :, 0] = (np.arange(STEPS) >= 8)[:, None]
    params["by_lag"][0, 7] = params["by_clock"][7 + 4] = 3
    found = play(attention, {"params": params}, seen, 0 * begins > 0).output
    found = found.reshape(STEPS, STREAMS, 4, -1)[..., :OBSERVED]
    np.testing.assert_allclose(found[7:, :, 0], 2 * seen[:-7], atol=1e-5)
    np.testing.assert_allclose(found[8:16, :, 2], 2 * seen[7::-1], atol=1e-5)


def test_a_lag_can_be_read_with_either_sign():
    attention, variables, seen, begins = random_case(30)
    params = jax.tree.map(np.zeros_like, variables["params"])
    params["by_lag"][:, 7] = 3, -3
    found = play(attention, {"params": params}, seen, 0 * begins > 0).output
    found = found.reshape(STEPS, STREAMS, 4, -1)[..., :OBSERVED]
    np.testing.assert_allclose(found[7:, :, 1], -2 * seen[:-7], atol=1e-5)

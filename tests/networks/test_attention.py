"""Attention, against a plain loop over each episode's events."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.core.pytrees import select, take
from jaxpoac.networks.memories.attention import Attention
from jaxpoac.networks.memories.base import Recall
from jaxpoac.networks.memories.matching import Matching

pytestmark = pytest.mark.usefixtures("quick_compilation")
OBSERVED, STEPS, STREAMS = 3, 24, 3


def play(attention, variables, seen, begins):
    """Every step's `Recall`, for `[L,N]` observations."""

    def step(recall, seen, begins):
        ring, event = recall.state, select(begins, attention.first_event(), recall.event)
        event = attention.event(variables, event, seen, seen, jnp.zeros(1))
        ring, found = attention.step(variables, ring, event, seen)
        return (Recall(ring, event, found),) * 2

    size = (4 + attention.copies) * (OBSERVED + 1) + attention.copies
    blank = Recall(attention.first(variables), attention.first_event(), jnp.zeros(size))
    first = jax.vmap(lambda: blank, axis_size=seen.shape[1])()
    return jax.lax.scan(lambda now, row: jax.vmap(step)(now, *row), first, (seen, begins))[1]


def random_case(reach, copies=False):
    rng, attention = np.random.default_rng(0), Attention(OBSERVED, OBSERVED, 1, 0, reach, copies)
    shapes = jax.eval_shape(attention.init, jax.random.key(0))
    variables = jax.tree.map(lambda leaf: np.float32(0.2 * rng.normal(size=leaf.shape)), shapes)
    seen = np.float32(rng.normal(size=(STEPS, STREAMS, OBSERVED)))
    return attention, variables, seen, rng.random((STEPS, STREAMS)) < 0.12


@pytest.mark.parametrize(("reach", "copies"), [(5, False), (200, False), (5, True), (200, True)])
def test_training_finds_what_acting_found_across_rounds_and_resets(reach, copies):
    attention, variables, seen, begins = random_case(reach, copies)
    played = play(attention, variables, seen, begins)
    later = take(played, slice(10, None))
    earlier = jax.vmap(attention.before_round)(*take(played, 9)[:2])
    found = jax.jit(attention.unroll)(variables, earlier, later.event)
    np.testing.assert_allclose(found, later.output, atol=1e-5)

    caught_up = attention.after(variables, take(played.state, 9), later.event)
    last = take(played, -1)
    found, wanted = (
        jax.vmap(attention.before_round)(x, last.event) for x in (caught_up, last.state)
    )
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("copies", [False, True])
def test_nothing_of_one_episode_is_visible_in_the_next(copies):
    attention, variables, seen, begins = random_case(200, copies)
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


def test_a_sharp_match_returns_the_event_what_followed_and_the_count():
    cards = np.array([0, 1, 2, 1, 1, 3])
    past, ages = np.eye(4, dtype=np.float32)[cards], np.arange(6)[:, None] - np.arange(6)
    sharp = Matching(15 * jnp.eye(4), jnp.float32(0), jnp.zeros(5))
    found = np.array(sharp.found(past, past, ages, ages >= 0))
    # A card that is new matches nothing. The 1s were followed by a 2, and then by a 1.
    wanted = np.zeros((6, 8))
    wanted[3], wanted[4] = [0, 1, 0, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, 0.5, 0.5, 0]
    np.testing.assert_allclose(found[:, :8], wanted, atol=1e-4)
    np.testing.assert_allclose(np.expm1(found[:, 8] / 2 + 1), [1, 1, 1, 2, 3, 1], atol=1e-4)


def test_recorded_events_can_be_reread_for_a_gradient():
    attention, variables, seen, begins = random_case(5, copies=True)
    events = play(attention, variables, seen, begins).event
    again, pull = jax.vjp(lambda seen: attention.reread(variables, events, seen).features, seen)
    np.testing.assert_allclose(again, events.features, atol=1e-6)
    wanted = variables["whitening"]["frame"].sum(axis=1)
    np.testing.assert_allclose(pull(jnp.ones_like(again))[0][0, 0], wanted, atol=1e-6)

"""The learned filter, against Bayes' rule, and its two ways to unroll against each other."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.networks.memories.base import TrainedMemory
from jaxpoac.networks.memories.bilinear import GAIN, STATES, Bilinear, in_parallel, in_turn

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_with_a_models_operators_it_is_that_models_belief():
    rng, cell = np.random.default_rng(0), Bilinear(3, 3, 1, 0, 0)
    moves, emits = rng.dirichlet(np.ones(STATES) / 8, STATES), rng.dirichlet(np.ones(3), STATES)
    operators = np.zeros((5, STATES, STATES), np.float32)
    operators[:3], operators[4] = moves[None] * emits.T[:, None], -np.eye(STATES)
    belief = state = np.ones(STATES, np.float32)
    variables = {"params": {"start": np.float32(belief), "operators": operators / GAIN}}
    for symbol in rng.integers(3, size=12):
        state, found = cell.step(variables, state, jnp.zeros(1), jnp.eye(3)[symbol])
        belief = belief @ moves * emits[:, symbol]
        np.testing.assert_allclose(found / found.sum(), belief / belief.sum(), atol=1e-5)


def test_training_finds_what_acting_found():
    rng, cell = np.random.default_rng(0), Bilinear(12, 10, 2, 0, 0)
    states = np.float32(rng.normal(size=(3, STATES)))
    events, scaled = (np.float32(rng.normal(size=(9, 3, size))) for size in (2, 12))
    given = (
        cell.init(jax.random.key(0)),
        states,
        events,
        scaled,
        jnp.array(rng.random((9, 3)) < 0.2),
    )
    np.testing.assert_allclose(cell.unroll(*given), TrainedMemory.unroll(cell, *given), atol=1e-5)
    np.testing.assert_allclose(cell.after(*given), TrainedMemory.after(cell, *given), atol=1e-5)


@pytest.mark.parametrize("steps", [1, 33])
def test_an_accelerators_unrolling_has_no_loop_and_the_same_gradient(steps):
    rng = np.random.default_rng(steps)
    params = Bilinear(3, 3, 1, 0, 0).init(jax.random.key(0))["params"]
    states, weights, mix = (
        np.float32(rng.normal(size=shape))
        for shape in ((4, STATES), (steps, 4, 5), (steps, 4, STATES))
    )
    begins, weights[..., -1] = rng.random((steps, 4)) < 0.1, 1

    def with_gradient(unroll):
        found, pull = jax.vjp(lambda *own: unroll(*own, begins), params, states, weights)
        by_params, by_states, by_weights = pull(mix)
        return found, by_params, by_states, by_weights[..., :-1]

    found, wanted = (jax.jit(with_gradient, static_argnums=0)(f) for f in (in_parallel, in_turn))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), found, wanted)
    assert "while" not in jax.jit(in_parallel).lower(params, states, weights, begins).as_text()

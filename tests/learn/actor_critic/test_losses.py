"""Each loss term on two steps, against numbers worked by hand."""

import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac import Constants
from jaxpoac.core.spaces import Discrete
from jaxpoac.learn.actor_critic import losses
from jaxpoac.networks.distributions import Categorical
from jaxpoac.networks.network import Prediction

LN2, LN3, LN4 = np.log([2, 3, 4])
CHOICE = Categorical(Discrete(2), False)
# The greedy head is uniform. The explorer plays action 0 with probability 3/4.
FOUND = Prediction(
    outputs=jnp.float32([[[0, 0], [LN3, 0]]] * 2),
    values=jnp.float32([[1, 9], [0, 3]]),
    slopes=jnp.float32([[5, 5], [2, -2]]),
    rewards=jnp.float32([[9, 0.5], [1, 9]]),
    observation=jnp.float32([[1, 1], [0, 2]]),
    features=None,
)
BATCH = losses.Minibatch(
    legal=None,
    action=jnp.array([1, 0]),
    head=jnp.array([0, 1]),
    # The greedy head borrows half of the second step.
    lessons=losses.Lessons(
        weight=jnp.float32([[1, 0], [0.5, 1]]),
        log_prob=jnp.log(jnp.float32([[0.25, 0.1], [0.5, 0.5]])),
        advantage=jnp.float32([[1, 9], [2, -1]]),
        value_target=jnp.float32([[3, 0], [3, 3]]),
        value_weight=jnp.float32([[1, 0], [0.5, 1]]),
    ),
    replayed=jnp.zeros(2, bool),
    best_return=jnp.float32([-jnp.inf, 3]),
    reward=jnp.float32([1, 1]),
    next_observation=jnp.zeros((2, 2)),
    # It makes the second step's values 1 and 2.
    hint=jnp.float32([0, 0.5]),
)
GIVEN = (
    losses.Outputs.of(CHOICE, FOUND, BATCH),
    BATCH,
    losses.LossWeights(0.2, 0.5, jnp.float32([0.1, 1]), 1.0, 2.0, Constants()),
)


@pytest.mark.parametrize(
    ("term", "wanted"),
    [
        (losses.clipped_objective, [-1.2, 1.5 - 1]),
        (losses.value_error, [2, 0.5 + 1]),
        (losses.entropy_bonus, [-0.1 * LN2, 0.75 * LN3 - LN4 - 0.05 * LN2]),
        (losses.log_barrier, [0.1 * LN2, LN4 - LN3 / 2 + 0.05 * LN2]),
        (losses.self_imitation, [0, 2 * (LN2 - 0.2)]),
        (losses.auxiliary_predictions, [2 * (1 + 0.25), 2 * 2]),
    ],
)
def test_a_term(term, wanted):
    np.testing.assert_allclose(term(*GIVEN), wanted, rtol=1e-5)
    assert term in (*losses.ALL_TERMS, losses.self_imitation)


def test_the_diagnostics():
    found = losses.step_diagnostics(*GIVEN)
    np.testing.assert_allclose(found["approx_kl"], [1 - LN2, 0.5 - np.log(1.5)], rtol=1e-5)
    assert found["clip_fraction"].tolist() == [1, 1] and found["value_loss"].tolist() == [4, 1]

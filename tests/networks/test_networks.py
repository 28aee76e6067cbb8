"""The parts of the actor-critic's network that are not plain layers."""

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.networks.distributions import Categorical
from jaxpoac.networks.network import Network
from jaxpoac.networks.policy import NetworkPolicy, with_first_head
from jaxpoac.networks.reader import Inputs
from jaxpoac.networks.trunks import DefaultTrunk

pytestmark = pytest.mark.usefixtures("quick_compilation")
RNG, KEY = np.random.default_rng(0), jax.random.key(0)
NETWORK = Network(DefaultTrunk(8, 3), Categorical(Discrete(4), False), 2, True, 0)
# Each row says whether its action was the last, and then which of two kinds its card is.
CARDS = np.float32([[1, 0, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0]])
INPUTS = Inputs(np.float32([1, -1]), CARDS, None, np.int32(0))
apply = jax.jit(NETWORK.apply)


def variables(fill):
    shapes = jax.eval_shape(NETWORK.init, KEY, INPUTS)
    return jax.tree.map(lambda leaf: np.float32(fill(leaf.shape)), shapes)


def test_a_likeness_favours_the_cards_like_the_last_for_its_own_head():
    blank = variables(np.zeros)
    blank["params"]["likeness"][1, -2:] = 1
    outputs = apply(blank, INPUTS).outputs
    assert np.sign(outputs).tolist() == [[0, 0, 0, 0], [1, 0, 1, 0]]


def test_a_steps_row_changes_only_the_steps_that_share_it():
    before = variables(RNG.standard_normal)
    after = jax.tree.map(np.copy, before)
    after["params"]["trunk"]["by_step"][1] += RNG.normal(size=(2, 8))
    steps = (INPUTS._replace(time=np.int32(time)) for time in range(6))
    moved = [(apply(before, own).values != apply(after, own).values).any() for own in steps]
    assert moved == [False, True, False] * 2


def test_a_head_that_is_copied_to_the_first_gives_the_same_logits_there():
    drawn = variables(RNG.standard_normal)
    policy = NetworkPolicy(None, drawn, np.int32(1), False, NETWORK, None, 3)
    copied = apply(with_first_head(policy), INPUTS).outputs[0]
    np.testing.assert_allclose(copied, apply(drawn, INPUTS).outputs[1], rtol=1e-5)


@pytest.mark.parametrize(
    ("task", "settings", "rows"),
    [
        ({"horizon": 256}, {}, 256),
        ({"horizon": 257}, {}, 0),
        ({"horizon": 257}, {"step_embedding": True}, 257),
        ({"horizon": 100}, {"step_embedding": False}, 0),
        ({"horizon": 100}, {"reach": 99}, 0),
        ({"horizon": 100}, {"attention": False}, 0),
        ({"horizon": 100, "discount": 0.9}, {}, 0),
        ({"horizon": 100, "actions": Box((1,), (-1.0,), (1.0,))}, {"copying": False}, 0),
    ],
)
def test_steps_are_embedded_where_each_has_a_row_of_its_own(task, settings, rows):
    env = jaxpoac.outside_env(**{"actions": 2, "observations": 3} | task)
    assert jaxpoac.actor_critic(env, **settings).search.network.trunk.embedded_steps == rows

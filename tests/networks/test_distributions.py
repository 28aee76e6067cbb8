import jax
import numpy as np
import pytest
import scipy.stats

from jaxpoac.core.spaces import Box
from jaxpoac.networks.distributions import Gaussian

KEY = jax.random.key(0)


def test_a_clipped_action_has_the_probability_of_its_tail():
    law, outputs = (
        Gaussian(Box((1,), (0.0,), (4.0,)), False),
        np.tile(np.float32([0.5, 0.5, 0]), (20_000, 1)),
    )
    drawn = law.act(KEY, outputs, None, np.zeros(len(outputs), bool))
    found = law.likelihood(outputs[:2], None, np.float32([[0], [4]]))
    np.testing.assert_allclose(
        np.exp(found.log_prob), scipy.stats.norm.cdf([-1.5, -0.5]), rtol=1e-5
    )
    np.testing.assert_allclose(
        [(drawn == 0).mean(), (drawn == 4).mean()], np.exp(found.log_prob), atol=0.01
    )
    assert found.entropy[0] == pytest.approx(scipy.stats.norm.entropy())


def test_only_the_second_head_curves_wide_bounds_and_every_head_curves_absent_ones():
    law = Gaussian(Box((3,), (20, -1e6, -2), (np.inf, 1e6, 2)), True)
    outputs = law.marked(np.full((3, 6), 0.5, np.float32))
    coarse, fine = [20 + np.sinh(0.5), 5e5, 1], [20 + np.sinh(0.5), np.sinh(0.5), 1]
    actions = law.act(KEY, outputs, None, np.ones(3, bool))
    np.testing.assert_allclose(actions, [coarse, fine, coarse], rtol=1e-5)
    # At the mean of three standard normals, less the logs of the maps' slopes.
    slopes = np.cosh(0.5) * np.array([1e6, np.cosh(0.5), 1e6]) * 2
    wanted = -1.5 * np.log(2 * np.pi) - np.log(slopes)
    np.testing.assert_allclose(law.likelihood(outputs, None, actions).log_prob, wanted, atol=1e-5)

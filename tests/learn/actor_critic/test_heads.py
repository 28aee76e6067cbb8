import numpy as np
import pytest

from jaxpoac.learn.actor_critic.heads import exploring_heads, plain_head


@pytest.mark.parametrize(
    ("optimism", "progress", "unrewarded", "counts"),
    [
        (1.0, 0.0, False, [20, 32, 12]),
        (1.0, 0.0, True, [20, 0, 44]),
        (1.0, 0.5, True, [20, 44, 0]),
        (0.0, 0.0, True, [64, 0, 0]),
    ],
)
def test_each_heads_environments(optimism, progress, unrewarded, counts):
    heads = exploring_heads(1.0, None, 0.7, 0.01, optimism)
    assert np.bincount(heads.assign(64, progress, unrewarded), minlength=3).tolist() == counts


def test_the_schedules():
    heads = exploring_heads(1.0, None, 0.7, 0.01, 2.0)
    np.testing.assert_allclose(heads.bonus_weights(0.55, True), [[0, 1, 1], [0, 3, 10]], atol=1e-6)
    np.testing.assert_allclose(heads.bonus_weights(0.0, False), [[0, 2, 1], [0, 0, 0]])
    np.testing.assert_allclose(heads.entropy_weights(0.0), [0.01, 0.1, 0.02], rtol=1e-6)
    np.testing.assert_allclose(heads.entropy_weights(1.0), [0.003, 0.003, 0.02], rtol=1e-6)
    np.testing.assert_allclose(
        [heads.at(0.0).gamma, heads.at(0.5).gamma], [[0.99] * 3, [1, 0.99, 0.99]]
    )


@pytest.mark.parametrize(
    ("discount", "given", "gamma"), [(1.0, None, 0.99), (0.9, None, 0.9), (0.9, 1.0, 1)]
)
def test_ppos_discount(discount, given, gamma):
    assert plain_head(discount, given, 0.95, 0.01).gamma == pytest.approx(gamma)

import numpy as np
import pytest

from jaxpoac.learn.actor_critic.heads import exploring_heads, plain_head


@pytest.mark.parametrize(
    ("optimism", "progress", "gaining", "counts"),
    [
        (1.0, 0.0, [0, 0, 0], [20, 32, 12]),
        (1.0, 0.5, [0, 0, 0], [25, 39, 0]),
        (1.0, 0.5, [0, 0, 1], [9, 13, 42]),
        (1.0, 0.9, [0, 0, 1], [25, 39, 0]),
        (0.0, 0.0, [1, 1, 1], [64, 0, 0]),
    ],
)
def test_each_heads_environments(optimism, progress, gaining, counts):
    heads = exploring_heads(1.0, None, 0.7, 0.01, optimism)
    found = heads.assign(64, progress, np.float32(gaining))
    assert np.bincount(found, minlength=3).tolist() == counts


def test_the_schedules():
    heads = exploring_heads(1.0, None, 0.7, 0.01, 2.0)
    np.testing.assert_allclose(heads.bonus_weights(0.55), [0, 1, 1], atol=1e-6)
    np.testing.assert_allclose(heads.bonus_weights(0.0), [0, 2, 1])
    np.testing.assert_allclose(heads.entropy_weights(0.0), [0.01, 0.1, 0.01], rtol=1e-6)
    np.testing.assert_allclose(heads.entropy_weights(1.0), [0.003, 0.003, 0.01], rtol=1e-6)
    np.testing.assert_allclose(
        [heads.at(0.0).gamma, heads.at(0.5).gamma], [[0.99] * 3, [1, 0.99, 0.99]]
    )


@pytest.mark.parametrize(
    ("discount", "given", "gamma"), [(1.0, None, 0.99), (0.9, None, 0.9), (0.9, 1.0, 1)]
)
def test_ppos_discount(discount, given, gamma):
    assert plain_head(discount, given, 0.95, 0.01).gamma == pytest.approx(gamma)


def test_only_the_optimistic_head_forgives_penalties_and_only_at_first():
    heads = exploring_heads(1.0, None, 0.7, 0.01, 1.0)
    np.testing.assert_allclose([heads.forgiven(0.1), heads.forgiven(0.8)], [[0, 0.7, 0], [0] * 3])

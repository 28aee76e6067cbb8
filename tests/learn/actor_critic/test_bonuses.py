import jax
import numpy as np

from jaxpoac.learn.actor_critic.bonuses import BonusBatch, EllipticalBonus


def test_the_elliptical_bonus_of_one_hot_states_falls_as_the_root_of_their_counts():
    counts = np.array([1, 9, 90])
    seen = np.eye(3, dtype=np.float32).repeat(counts, axis=0)[:, None]
    batch = BonusBatch(*[None] * 2, np.zeros((100, 1)), *[None] * 3, seen, 100 * seen)
    bonus, key = EllipticalBonus(3), jax.random.key(0)
    state, first = jax.jit(bonus.update)(bonus.init(key), key, batch)
    _, second = jax.jit(bonus.update)(state, key, batch)
    # The random features and the observation each have leverage 1/n.
    wanted = np.sqrt(2 / counts).repeat(counts)[:, None]
    np.testing.assert_allclose(first, wanted, rtol=0.01)
    np.testing.assert_allclose(second, wanted / 2**0.5, rtol=0.01)

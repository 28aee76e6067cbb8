from pathlib import Path

import numpy as np
import pytest

import jaxpoac


@pytest.fixture(scope="session")
def patrol_file():
    return Path(__file__).parents[1] / "fixtures" / "patrol.pomdpx"


@pytest.fixture(scope="session")
def patrol(patrol_file):
    return jaxpoac.load(patrol_file)


@pytest.fixture(scope="session")
def draw_model():
    def draw(seed, sizes=(3, 2, 2), discount=0.5, by_action=True, zeros=False, horizon=None):
        rng, (states, actions, observations) = np.random.default_rng(seed), sizes

        def rows(*shape):
            weights = rng.exponential(size=shape)
            weights *= weights >= 0.6 * zeros * weights.max(axis=-1, keepdims=True)
            return weights / weights.sum(axis=-1, keepdims=True)

        tables = rows(states, actions, states), rows(*(actions,) * by_action, states, observations)
        reward, start = rng.normal(size=(states, actions)), rows(states)
        return jaxpoac.make_tabular(*tables, reward, start, discount=discount, horizon=horizon)

    return draw

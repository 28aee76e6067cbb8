import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxpoac
from jaxpoac import exact
from jaxpoac.exact import diagnostics


def sparse_model(seed, by_action, horizon=4):
    rng = np.random.default_rng(seed)

    def rows(*shape):
        weights = np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])]
        weights = weights + (rng.random(shape) < 0.08)
        return weights / weights.sum(axis=-1, keepdims=True)

    emission = rows(2, 3, 2) if by_action else rows(3, 2)
    return jaxpoac.make_tabular(
        rows(horizon, 3, 2, 3), emission, rng.random((3, 2)), rows(3), horizon=horizon
    )


def decodable_by_enumeration(model):
    for memory in range(model.horizon):
        uniform = np.full((model.horizon, 4**memory * 2, 2), 0.5)
        if ((exact.occupancy(model, uniform) > 0).sum(axis=-1) <= 1).all():
            return memory
    return None


def test_decodability_matches_enumerating_the_windows():
    models = [sparse_model(seed, seed % 2) for seed in range(300)]
    expected = [decodable_by_enumeration(model) for model in models]
    assert [diagnostics.decodable_memory(model) for model in models] == expected
    assert {None, 0, 1, 2} <= set(expected)


@given(st.integers(0, 1000), st.sampled_from([3, 5]))
def test_sigma_bounds_how_far_an_observation_shrinks_a_difference(seed, observations):
    rng = np.random.default_rng(seed)
    emission = rng.dirichlet(np.ones(observations), 3)
    model = jaxpoac.make_tabular(np.eye(3)[:, None], emission, np.zeros((3, 1)), np.eye(3)[0])
    differences = np.vstack([rng.normal(size=(2000, 3)), np.linalg.pinv(emission)])
    least = (np.abs(differences @ emission).sum(axis=1) / np.abs(differences).sum(axis=1)).min()
    sigma = diagnostics.emission_strength(model).sigma
    assert sigma == pytest.approx(least) if observations == 3 else 0 < sigma <= least


@settings(max_examples=10)
@given(st.integers(0, 1000), st.booleans(), st.integers(0, 1))
def test_the_rank_never_passes_its_bound(seed, by_action, memory):
    model = sparse_model(seed, by_action)
    assert 1 <= diagnostics.bilinear_rank(model, memory) <= diagnostics.rank_bound(model, memory)


def test_the_rank_is_the_dimension_that_roll_ins_span():
    rng = np.random.default_rng(0)
    transition = rng.dirichlet(np.ones(2), (6, 2)) @ rng.dirichlet(np.ones(6), 2)
    tables = rng.dirichlet(np.ones(6), 6), rng.random((6, 2)), np.eye(6)[0]
    low = jaxpoac.make_tabular(transition, *tables, horizon=4)
    full = jaxpoac.make_tabular(rng.dirichlet(np.ones(6), (6, 2)), *tables, horizon=4)
    assert [diagnostics.bilinear_rank(model, 0) for model in (low, full)] == [2, 6]


def test_belief_errors_match_enumerating_the_readings():
    horizon, right = 5, 0.7
    emission = np.array([[right, 1 - right], [1 - right, right]])
    model = jaxpoac.make_tabular(
        np.eye(2)[:, None], emission, np.zeros((2, 1)), [0.5, 0.5], horizon=horizon
    )
    expected = np.zeros(horizon - 1)
    for readings in itertools.product(range(2), repeat=horizon):
        tails = emission[:, readings[::-1]].cumprod(axis=1)
        beliefs = tails[0] / tails.sum(axis=0)
        expected += tails[:, -1].mean() * np.abs(beliefs[:-1] - beliefs[-1])
    np.testing.assert_allclose(diagnostics.belief_errors(model, 9), expected, atol=0.02)

"""Every exact and geometric answer follows a shift and a scale of the rewards."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac import exact, geometry

KEY = jax.random.key(0)
pytestmark = pytest.mark.parametrize(
    ("scale", "shift"), [(1, 1e5), (1, -1e7), (1e-9, 0), (1e9, 0), (1e-4, -30)]
)


def moved(model, scale, shift):
    return dataclasses.replace(model, reward=scale * model.reward + shift)


def test_the_landscape(noisy, noisy_landscape, scale, shift):
    model = moved(noisy, scale, shift)
    found = geometry.landscape(model, KEY)
    np.testing.assert_array_equal(found.basin, noisy_landscape.basin)
    assert len(found.maxima) == 3 and all(maximum.strict for maximum in found.maxima)
    np.testing.assert_allclose(
        (found.objectives - 10 * shift) / scale, noisy_landscape.objectives, atol=1e-5
    )

    plain, pieces = (geometry.optimum_by_start(own, KEY, [1, 0], [0, 1]) for own in (noisy, model))
    np.testing.assert_allclose([p.high for p in pieces], [p.high for p in plain], atol=1e-6)
    best = geometry.certify_optimum(model, gap=1e-3 * scale)
    assert best.gap <= 1e-3 * scale
    assert best.objective == pytest.approx(found.maxima[0].objective, abs=1e-3 * scale, rel=0)


def test_membership(noisy, scale, shift):
    rng, tables = np.random.default_rng(0), geometry.tables(noisy)
    members = geometry.values(*tables, rng.dirichlet([1, 1], (40, 2)))
    points = np.vstack([members, members + rng.normal(0, 0.1, members.shape)])
    own, there = geometry.tables(moved(noisy, scale, shift)), scale * points + 10 * shift
    plain, found = geometry.contains(*tables, points), geometry.contains(*own, there)
    assert plain.separated.any() and plain.member[:40].all()
    np.testing.assert_array_equal(found[:3], plain[:3])
    np.testing.assert_array_equal(
        geometry.contains_fully_observable(own[0], *own[2:], there),
        geometry.contains_fully_observable(tables[0], *tables[2:], points),
    )
    for index in (0, plain.separated.argmax()):
        boxes = (
            geometry.zonotope(*own, there[index], [0, 1]),
            geometry.zonotope(*tables, points[index], [0, 1]),
        )
        assert boxes[0].solve()[0] == boxes[1].solve()[0]


@pytest.mark.parametrize("task", ["tiger:horizon=6", "random:horizon=4"])
def test_finite_horizons(task, scale, shift):
    def answers(model):
        best = exact.best_memory_policy(model, 1)
        values = exact.optimal_value(model).value, best.value, exact.uniform_value(model)
        return np.array([*values, exact.value(model, best.policy)]), best.certified

    model = jaxpoac.load(task)
    (plain, certified), found = answers(model), answers(moved(model, scale, shift))
    steps = (model.discount ** np.arange(model.horizon)).sum()
    np.testing.assert_allclose((found[0] - steps * shift) / scale, plain, atol=1e-4)
    assert found[1] == certified
    assert exact.link_residual(moved(model, scale, shift), 0) == pytest.approx(
        exact.link_residual(model, 0), abs=1e-4
    )


def test_no_horizon(noisy, noisy_landscape, scale, shift):
    model = moved(noisy, scale, shift)
    plain, found = exact.solve(noisy, precision=0.01), exact.solve(model, precision=0.01 * scale)
    lower, upper = (np.array(found[:2]) - 10 * shift) / scale
    assert lower <= plain.upper and plain.lower <= upper and upper - lower < 0.0101
    best = geometry.best_stationary_policy(model, 0).value
    assert (best - 10 * shift) / scale == pytest.approx(
        noisy_landscape.maxima[0].objective, abs=1e-4
    )

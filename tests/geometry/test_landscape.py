import dataclasses
import itertools

import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from benchmarks import geometry_spread
from jaxpoac import geometry
from jaxpoac.core.errors import InputError
from jaxpoac.geometry import certify
from jaxpoac.geometry.bellman import in_float64
from jaxpoac.geometry.outline import outline
from jaxpoac.models.tabular import make_tabular
from tests.geometry.references import random_tables

KEY = jax.random.key(0)
seeds = st.integers(0, 2**32 - 1)


@pytest.fixture
def flip():
    """The state is the last action flipped, observations say nothing, and repeating costs."""
    transition = [[[0, 1], [1, 0]]] * 2
    return make_tabular(transition, np.full((2, 2), 0.5), [[1, -1], [-1, 1]], [1, 0], discount=0.9)


def random_model(seed, *size):
    transition, emission, reward, discount = random_tables(np.random.default_rng(seed), *size)
    return make_tabular(transition, emission, reward, np.eye(size[0])[0], discount=discount)


def grid_objectives(model):
    chances = np.stack(np.meshgrid(*[np.linspace(0, 1, 41)] * 2), axis=-1).reshape(-1, 2)
    policies = np.stack([chances, 1 - chances], axis=-1)
    return geometry.values(*geometry.tables(model), policies) @ model.start


def test_the_three_local_maxima_are_found(noisy_landscape):
    maxima = noisy_landscape.maxima
    assert [m.objective for m in maxima] == pytest.approx([73 / 11, 13 / 2, 275 / 46])
    assert [m.policy.argmax(axis=1).tolist() for m in maxima] == [[1, 1], [0, 1], [0, 0]]
    assert all(m.strict for m in maxima)
    assert sum(m.runs for m in maxima) == 50
    assert noisy_landscape.spread == pytest.approx(73 / 11 - 275 / 46)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_reward_unit_changes_no_basin(noisy, noisy_landscape, unit):
    found = geometry.landscape(dataclasses.replace(noisy, reward=unit * noisy.reward), KEY)
    assert found.basin.tolist() == noisy_landscape.basin.tolist()


def test_equal_heights_in_different_basins_stay_distinct(noisy):
    switch = dataclasses.replace(noisy, start=np.array([0.575, 0.425]))
    assert [m.objective for m in geometry.landscape(switch, KEY).maxima][:2] == pytest.approx(
        [6.5] * 2
    )


def test_full_observability_leaves_one_maximum(noisy):
    (only,) = geometry.landscape(geometry.fully_observable(noisy), KEY).maxima
    assert only.objective == pytest.approx(10)


def test_a_stochastic_optimum_is_found_and_certified(flip):
    (ridge,) = geometry.landscape(flip, KEY).maxima
    assert ridge.objective == pytest.approx(1 / 36)
    assert ridge.policy[:, 0].mean() == pytest.approx(19 / 36, abs=1e-5)
    assert not ridge.strict
    proof = geometry.certify_optimum(flip)
    assert proof.objective == pytest.approx(1 / 36)
    assert 1 / 36 <= proof.upper <= 1 / 36 + 1e-3


def test_the_optimum_switches_with_the_start(noisy):
    pieces = geometry.optimum_by_start(noisy, KEY, [0, 1], [1, 0])
    assert [pieces[0].low] + [piece.high for piece in pieces] == pytest.approx([0, 0.575, 0.74, 1])
    assert [piece.policy.argmax(axis=1).tolist() for piece in pieces] == [[1, 1], [0, 1], [0, 0]]


def test_branch_and_bound_escapes_the_worst_maximum(noisy):
    proof = geometry.certify_optimum(noisy, gap=1e-6, policy=[[1, 0], [1, 0]])
    assert proof.objective == pytest.approx(73 / 11)
    assert 0 <= proof.gap <= 1e-6


def test_an_exhausted_search_returns_its_gap(noisy):
    proof = geometry.certify_optimum(noisy, max_cells=3, policy=[[1, 0], [1, 0]])
    assert proof.cells == 3
    assert proof.upper > 73 / 11 + 0.1


@given(seeds)
def test_no_policy_on_a_grid_beats_the_certificate(seed):
    model = random_model(seed, 2, 2, 2)
    proof = geometry.certify_optimum(model)
    assert grid_objectives(model).max() <= proof.upper + 1e-12
    assert proof.gap <= 1e-3
    value = geometry.values(*geometry.tables(model), proof.policy)
    assert value @ model.start == pytest.approx(proof.objective)


@given(seeds, st.sampled_from([1, 0.3, 0.03]))
def test_a_cells_bound_holds_inside_it_and_tightens_quadratically(seed, width):
    model, rng = random_model(seed, 5, 3, 4), np.random.default_rng(seed)
    tables = geometry.tables(model)
    centres, vertices = rng.dirichlet(np.ones(3), (8, 4, 1)), rng.dirichlet(np.ones(3), (8, 4, 3))
    cells = (1 - width) * centres + width * vertices
    upper = in_float64(certify._bound_cells)(tables, model.start, cells).upper
    inside = np.einsum("nok,coka->cnoa", rng.dirichlet(np.full(3, 0.02), (500, 4)), cells)
    best = (geometry.values(*tables, inside) @ model.start).max(axis=1)
    assert (best <= upper + 1e-12).all()
    assert np.median(upper - best) < 5 * width**2


def test_large_models_are_refused_at_once():
    with pytest.raises(InputError, match=r"limited to 64 states.* has 65"):
        geometry.certify_optimum(random_model(0, 65, 2, 2))
    with pytest.raises(InputError, match=r"32 policy parameters.* and 33"):
        geometry.certify_optimum(random_model(0, 2, 2, 33))
    with pytest.raises(InputError, match=r"limited to 256 states"):
        geometry.landscape(random_model(0, 257, 2, 2), KEY)
    with pytest.raises(InputError, match="Use fewer runs"):
        geometry.landscape(random_model(0, 2, 2, 2), KEY, 10**9)


def test_the_basin_spread_matches_the_reference():
    outcome = geometry_spread.measure("basin", 4, 0, instances=50, restarts=50, seed=0)
    assert outcome.stationary.all()
    for objectives in (outcome.stopped, outcome.converged):
        spread = np.ptp(objectives, axis=1)
        assert abs(spread.mean() - 19.1) <= 3 * spread.std(ddof=1) / 50**0.5


def test_a_fifth_of_small_flat_models_have_several_maxima():
    """By enumeration: a deterministic policy is a strict maximum if all its edges go downhill."""
    rng = np.random.default_rng(0)
    corners = np.eye(3)[list(itertools.product(range(3), repeat=2))]
    nudged = corners[:, None] + 1e-6 * (corners - corners[:, None])
    several = []
    for model in (geometry_spread.flat(rng, 4) for _ in range(600)):
        heights = geometry.values(*geometry.tables(model), nudged) @ model.start
        several.append(np.sum(heights.argmax(axis=1) == np.arange(9)) > 1)
    assert np.mean(several) == pytest.approx(0.2, abs=0.05)


def test_the_drawn_set_is_the_set_of_members(noisy):
    tables = geometry.tables(noisy)
    shape = outline(tables, np.eye(2), KEY)
    batches = np.random.default_rng(0).uniform(3, 8, (30, 10, 2))
    member = np.concatenate([geometry.contains(*tables, points).member for points in batches])
    drawn = [Path(loop).contains_points(batches.reshape(-1, 2)) for loop in shape.loops]
    assert shape.complete
    assert 30 < member.sum() < 270
    assert np.any(drawn, axis=0).tolist() == member.tolist()


def test_the_picture_marks_each_maximum(noisy, noisy_landscape):
    left, right = geometry.picture(noisy, KEY, noisy_landscape).axes
    stars = [
        [line.get_xydata()[0] for line in axes.lines if line.get_marker() == "*"]
        for axes in (left, right)
    ]
    np.testing.assert_allclose(stars[0], [[63 / 11, 83 / 11], [6.5, 6.5], [325 / 46, 225 / 46]])
    np.testing.assert_allclose(stars[1], [[10, 10]])


def test_a_projection_spans_the_objectives_range():
    model = random_model(0, 4, 2, 2)
    with jax.enable_x64(True):
        shape = outline(geometry.tables(model), np.eye(4)[:2], KEY)
    objectives = grid_objectives(model)
    assert not shape.complete
    across = np.array(shape.loops)[..., 0]
    assert [across.min(), across.max()] == pytest.approx(
        [objectives.min(), objectives.max()], abs=0.01
    )


def test_an_optimiser_may_search_along_its_line(noisy, noisy_landscape):
    found = geometry.landscape(noisy, jax.random.key(0), 8, optimizer=optax.lbfgs(), steps=5)
    heights = np.array([maximum.objective for maximum in noisy_landscape.maxima])
    assert np.abs(found.objectives[:, None] - heights).min(axis=1).max() < 1e-4
    assert np.abs(found.paths[:, 5] - found.paths[:, 0]).max() > 0.1

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import geometry
from jaxpoac.core.errors import InputError
from tests.geometry.references import highs_residuals, mixed_points, random_tables

seeds = st.integers(0, 2**32 - 1)


def iterated_value(tables, policy):
    transition, emission, reward, discount = map(np.asarray, tables)
    value = np.zeros(len(reward))
    for _ in range(int(35 / (1 - discount))):
        value = np.sum(emission @ policy * (reward + discount * transition @ value), axis=1)
    return value


def check_certificates(tables, points, verdict):
    """From the definitions alone, in NumPy."""
    transition, emission, reward, discount = map(np.asarray, tables)
    assert not verdict.undecided.any()
    assert (verdict.member != verdict.separated).all()
    for i, point in enumerate(points):
        q = reward + discount * transition @ point
        policy, y = verdict.policy[i], verdict.separator[i]
        assert policy.min() >= 0
        np.testing.assert_allclose(policy.sum(axis=1), 1, atol=1e-14)
        residual = np.abs(np.sum(emission @ policy * q, axis=1) - point).max()
        assert residual == pytest.approx(verdict.residual[i], abs=1e-12)
        if verdict.member[i]:
            assert residual <= 1e-8
        else:
            margin = y @ point - ((y[:, None] * emission).T @ q).max(axis=1).sum()
            assert np.abs(y).sum() == pytest.approx(1)
            assert margin == pytest.approx(verdict.margin[i], abs=1e-12)
            assert margin > 0


def test_all_ninety_reference_points_are_decided_with_certificates(cases):
    decided = 0
    for case in cases.values():
        points = np.array([point["x"] for point in case["points"]])
        verdict = geometry.contains(*case["tables"], points)
        assert verdict.member.tolist() == [point["member"] for point in case["points"]]
        expected = [point.get("residual", 0) for point in case["points"]]
        np.testing.assert_allclose([verdict.residual, verdict.margin], [expected] * 2, atol=1e-7)
        check_certificates(case["tables"], points, verdict)
        decided += len(points)
    assert decided == 90


@given(seeds, st.sampled_from([(2, 2, 2), (4, 2, 2), (5, 3, 4)]), st.sampled_from([0, 0.9, 0.999]))
def test_residuals_match_highs(seed, size, discount):
    rng = np.random.default_rng(seed)
    tables = (*random_tables(rng, *size)[:3], discount)
    points = mixed_points(rng, tables, 10)
    verdict = geometry.contains(*tables, points)
    assert verdict.member[::2].all()
    np.testing.assert_allclose(verdict.residual, highs_residuals(tables, points), atol=1e-6)
    check_certificates(tables, points, verdict)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_reward_unit_changes_no_verdict(unit):
    rng = np.random.default_rng(0)
    transition, emission, reward, discount = tables = random_tables(rng, 4, 2, 2)
    points = mixed_points(rng, tables, 10)
    verdict = geometry.contains(transition, emission, unit * reward, discount, unit * points)
    assert verdict.member.tolist() == (~verdict.separated).tolist() == [True, False] * 5


def test_a_residual_too_near_the_tolerance_is_undecided():
    rng = np.random.default_rng(0)
    tables = random_tables(rng, 4, 2, 2)
    points = mixed_points(rng, tables, 10)
    first = geometry.contains(*tables, points)
    widest = np.argmax((first.residual - first.margin) * first.separated)
    between = (first.residual[widest] + first.margin[widest]) / 2
    verdict = geometry.contains(*tables, points, tolerance=between)
    assert np.flatnonzero(verdict.undecided).tolist() == [widest]


def test_float64_inside_a_float32_callers_jit():
    rng = np.random.default_rng(1)
    tables = random_tables(rng, 4, 2, 2)
    points = mixed_points(rng, tables, 10)
    assert geometry.contains(*tables, points).policy.dtype == np.float64
    # The jit rounds the members off this surface in four dimensions; the tolerance allows for it.
    jitted = jax.jit(geometry.contains)
    verdict = jitted(*tables, points)
    assert verdict.member.tolist() == [True, False] * 5
    assert verdict.residual.dtype == np.float64
    assert jitted(*tables[:3], 1.0, points).undecided.all()
    assert jnp.zeros(()).dtype == np.float32


@pytest.mark.filterwarnings("error")
def test_values_are_batched_and_differentiable():
    rng = np.random.default_rng(2)
    tables = random_tables(rng, 4, 2, 2)
    policies = rng.dirichlet(np.ones(2), (2, 3, 2))
    expected = [[iterated_value(tables, policy) for policy in row] for row in policies]
    np.testing.assert_allclose(geometry.values(*tables, policies), expected, atol=1e-12)

    policy, nudges = policies[0, 0], 1e-6 * np.eye(4).reshape(4, 2, 2)
    rises = [
        iterated_value(tables, policy + h) - iterated_value(tables, policy - h) for h in nudges
    ]
    gradient = jax.jit(jax.grad(lambda p: geometry.values(*tables, p).sum()))(policy)
    np.testing.assert_allclose(gradient.ravel(), np.sum(rises, axis=1) / 2e-6, rtol=1e-6)


def test_the_callers_arrays_stay_usable_in_float32():
    tables = random_tables(np.random.default_rng(2), 4, 2, 2)
    closed_over = jax.jit(lambda policy: geometry.values(*tables, policy))
    closed_over(np.eye(2))
    assert jax.jit(jnp.sum)(tables[0]) == pytest.approx(8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"discount": 1}, "discount must be .* below 1"),
        ({"discount": 1.5}, "discount must be .* below 1"),
        ({"transition": np.full((3, 2, 2, 2), 0.5)}, "time-varying: transition"),
        ({"reward": np.zeros((3, 2, 2))}, "time-varying: reward"),
        ({"emission": np.full((2, 2, 2), 0.5)}, "depends on the action"),
        ({"emission": np.ones((2, 2))}, r"emission\[0\] sum to 2"),
        ({"points": np.zeros((5, 3))}, r"points has shape \(5, 3\).* length 2"),
        ({"points": [[0, np.nan]]}, r"points\[0, 1\] is nan"),
        ({"points": [[0, 1], [2]]}, "points must be a rectangular"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_input_is_refused_by_name(noisy, change, message):
    arguments = geometry.tables(noisy)._asdict() | {"points": [[0, 0]]} | change
    with pytest.raises(InputError, match=message):
        geometry.contains(**arguments)

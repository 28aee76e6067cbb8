"""The box, fully observable and determinantal descriptions, against the linear program."""

import itertools
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import geometry
from jaxpoac.core.errors import InputError
from jaxpoac.geometry.determinants import stacked_system
from tests.geometry.references import highs_residuals, mixed_points, random_tables

seeds = st.integers(0, 2**32 - 1)
COUNTEREXAMPLE = (
    np.full((2, 3, 2), 0.5),
    [[0.5, 0.5, 0], [0, 0.5, 0.5]],
    [[0, 6, 2], [6, 0, 2]],
    0.5,
)


def test_the_parametric_system_is_the_bellman_equation():
    rng = np.random.default_rng(0)
    tables, policy = random_tables(rng, 2, 3, 3), rng.dirichlet(np.ones(3), 3)
    constant, matrices, vectors = geometry.parametric_system(*tables)
    solution = np.linalg.solve(
        constant + np.tensordot(policy, matrices), np.tensordot(policy, vectors)
    )
    np.testing.assert_allclose(solution, geometry.values(*tables, policy))


def test_shared_anchors_admit_a_point_that_no_policy_reaches():
    point = [9.5, 9.5]
    assert highs_residuals(COUNTEREXAMPLE, np.array([point])) == pytest.approx(0.25)
    for action in range(3):
        holds, rows = geometry.zonotope(*COUNTEREXAMPLE, point, [action] * 3).solve()
        assert holds
        assert rows.min() < 0
        # These rows are no policy, yet they do solve the Bellman equation.
        q = np.array(COUNTEREXAMPLE[2]) + 0.5 * 9.5
        np.testing.assert_allclose(np.sum(COUNTEREXAMPLE[1] @ rows * q, axis=1), point)

    anchors = geometry.best_anchors(*COUNTEREXAMPLE, point, [0.5, 0.5])
    box = geometry.zonotope(*COUNTEREXAMPLE, point, anchors)
    assert not box.solve()[0]
    assert box.violation([0.5, 0.5]) == pytest.approx(0.25)


def test_anchors_per_observation_are_exact():
    rng = np.random.default_rng(3)
    tables = random_tables(rng, 2, 3, 3)
    points = mixed_points(rng, tables, 10)
    verdict = geometry.contains(*tables, points)
    assert 5 <= verdict.member.sum() < 10
    directions = rng.normal(size=(50, 2))
    for point, member, y, margin in zip(
        points, verdict.member, verdict.separator, verdict.margin, strict=True
    ):
        choices = itertools.product(range(3), repeat=3)
        boxes = [geometry.zonotope(*tables, point, anchors) for anchors in choices]
        assert all(box.solve()[0] for box in boxes) == member
        if member:
            assert max(box.violation(directions).max() for box in boxes) < 1e-9
        else:
            box = geometry.zonotope(*tables, point, geometry.best_anchors(*tables, point, y))
            assert box.violation(y) == pytest.approx(margin)


@pytest.mark.parametrize("anchors", [[0, 1], [0, 1, 3], [0, -1, 1], [0.5, 0, 0]])
def test_bad_anchors_are_refused(anchors):
    with pytest.raises(InputError, match="anchors must be 3 actions"):
        geometry.zonotope(*COUNTEREXAMPLE, [0, 0], anchors)


@given(seeds)
def test_full_observability_collapses_to_intervals(seed):
    rng = np.random.default_rng(seed)
    transition, _, reward, discount = random_tables(rng, 2, 2, 2)
    tables = transition, np.eye(2), reward, discount
    points = mixed_points(rng, tables, 10)
    inside = geometry.contains_fully_observable(transition, reward, discount, points)
    assert inside.tolist() == geometry.contains(*tables, points).member.tolist()


@given(seeds, st.integers(0, 3))
def test_changing_one_state_moves_the_value_monotonically_along_a_line(seed, state):
    rng = np.random.default_rng(seed)
    transition, _, reward, discount = random_tables(rng, 4, 3, 1)
    policy, target = rng.dirichlet(np.ones(3), 4), rng.dirichlet(np.ones(3))
    fractions = np.linspace(0, 1, 7)
    policies = np.tile(policy, (7, 1, 1))
    policies[:, state] = np.linspace(policy[state], target, 7)
    line = geometry.value_line(transition, reward, discount, policy, state, target, fractions)
    solved = geometry.values(transition, np.eye(4), reward, discount, policies)
    np.testing.assert_allclose(line, solved, atol=1e-12)
    steps = np.diff(solved, axis=0)
    assert np.linalg.matrix_rank(steps, tol=1e-10) == 1
    assert (steps > 0).all() or (steps < 0).all()


def coarse_rows(rng, *shape):
    """Probabilities in halves, so that ties and dependent columns are common."""
    counts = rng.multinomial(2, np.ones(shape[-1]) / shape[-1], shape[:-1])
    return counts.astype(object) * Fraction(1, 2)


def test_determinants_agree_with_the_linear_program_on_rational_points():
    rng, seen = np.random.default_rng(0), []
    for states, actions, observations in [
        (2, 2, 2),
        (2, 3, 2),
        (3, 2, 2),
        (3, 2, 1),
        (2, 2, 3),
    ] * 14:
        transition = coarse_rows(rng, states, actions, states)
        emission, policy = (
            coarse_rows(rng, states, observations),
            coarse_rows(rng, observations, actions),
        )
        reward, discount = rng.integers(-1, 2, (states, actions)).astype(object), Fraction(1, 2)
        tables = geometry.bellman.Tables(transition, emission, reward, discount)
        chosen = emission @ policy
        matrix = sympy.eye(states) - sympy.Matrix((chosen[:, :, None] * transition).sum(axis=1)) / 2
        value = matrix.solve(sympy.Matrix((chosen * reward).sum(axis=1)))
        member = np.array([Fraction(x.p, x.q) for x in value])
        points = [member, member + Fraction(1, 2), *rng.integers(-2, 3, (4, states)).astype(object)]
        floats = [np.array(table, float) for table in tables]
        for point, residual in zip(
            points, highs_residuals(floats, np.array(points, float)), strict=True
        ):
            basis = geometry.contains_exactly(*tables, point)
            assert (basis is not None) == (residual < 1e-9)
            if basis:
                q = reward + discount * transition @ point
                assert ((emission @ basis.policy * q).sum(axis=1) == point).all()
                assert (basis.policy >= 0).all()
                assert (basis.policy.sum(axis=1) == 1).all()
            system = stacked_system(tables, point)[:, :-1].astype(float)
            seen.append((basis is not None, np.linalg.matrix_rank(system) < min(system.shape)))
    # Members and others, each with full and with deficient rank.
    assert min(map(seen.count, itertools.product([False, True], repeat=2))) >= 10


def test_the_exact_test_has_no_tolerance(noisy):
    tables = geometry.tables(noisy)
    assert geometry.contains_exactly(*tables, [63 / 11, "83/11"]).policy.tolist() == [[0, 1]] * 2
    above = Fraction(83, 11) + Fraction(1, 10**30)
    assert geometry.contains_exactly(*tables, [Fraction(63, 11), above]) is None
    with pytest.raises(InputError, match="point has shape"):
        geometry.contains_exactly(*tables, [1, 2, 3])
    with pytest.raises(InputError, match="point must be"):
        geometry.contains_exactly(*tables, [1, np.inf])


def degrees(minor):
    return [sympy.total_degree(factor) for factor in minor.factors]


def test_full_observability_gives_linear_factors(noisy):
    minors = geometry.boundary_polynomials(*geometry.tables(geometry.fully_observable(noisy)))
    assert [degrees(minor) for minor in minors] == [[1, 1]] * 5


def test_the_generic_boundary_is_an_irreducible_quadratic(noisy):
    rank, *signs = geometry.boundary_polynomials(*geometry.tables(noisy))
    x = np.array(sympy.symbols("x:2"))
    q = noisy.reward + 0.9 * noisy.transition @ x
    expected = -np.linalg.det(noisy.emission) * np.prod(q[:, 1] - q[:, 0])
    assert max(map(abs, sympy.Poly(rank.polynomial - expected, *x).coeffs())) < 1e-12
    assert [degrees(minor) for minor in signs] == [[2]] * 4
    # Each edge of the policies traces one of these conics.
    for edge in ([[1, 0], [0.3, 0.7]], [[0, 1], [0.3, 0.7]], [[0.3, 0.7], [1, 0]]):
        at = dict(zip(x, geometry.values(*geometry.tables(noisy), edge), strict=True))
        assert sum(abs(float(minor.polynomial.subs(at))) < 1e-12 for minor in signs) == 1


def test_a_curve_of_values_satisfies_its_consistency_polynomial(noisy):
    blind = geometry.tables(noisy)._replace(emission=np.ones((2, 1)))
    (curve,) = (m for m in geometry.boundary_polynomials(*blind) if m.kind == "consistency")
    x0, x1 = geometry.values(*blind, [[0.3, 0.7]])
    assert abs(curve.polynomial.subs({"x0": x0, "x1": x1})) < 1e-12


def test_exponential_work_is_refused_past_its_size():
    tables = random_tables(np.random.default_rng(0), 9, 2, 2)
    with pytest.raises(InputError, match=r"limited to 8 states.* has 9"):
        geometry.contains_exactly(*tables, [0] * 9)
    with pytest.raises(InputError, match=r"6 policy entries.* has 2 and 9"):
        geometry.boundary_polynomials(*COUNTEREXAMPLE)


def test_a_missing_extra_says_how_to_install_it(noisy, monkeypatch):
    monkeypatch.setitem(sys.modules, "sympy", None)
    with pytest.raises(InputError, match=r"extra 'symbolic'.* -m pip install sympy$"):
        geometry.boundary_polynomials(*geometry.tables(noisy))

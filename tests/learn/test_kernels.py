"""The kernels against plain float64 loops. These also run on accelerators."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from jaxpoac.core.arithmetic import sorted_add
from jaxpoac.core.pytrees import take
from jaxpoac.learn.provable.losses import feasible
from jaxpoac.learn.provable.losses.bellman import residual_sums
from jaxpoac.learn.provable.tallies import tally
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy

seeds = st.integers(0, 2**32 - 1)


def problem(seed, windows, samples, actions=3):
    rng = np.random.default_rng(seed)
    window, next_window = rng.integers(windows, size=(2, samples))
    batch = jaxpoac.Transitions(
        window, rng.integers(actions, size=samples), rng.normal(size=samples), next_window
    )
    return rng.dirichlet(np.ones(actions), (5, windows)), *rng.normal(size=(2, 7, windows)), batch


def errors_by_loop(policies, critics, next_critics, batch):
    errors = np.zeros((len(policies), len(critics)))
    for p, g in np.ndindex(errors.shape):
        for w, a, r, w_next in zip(*batch, strict=True):
            weight = policies.shape[-1] * policies[p, w, a]
            errors[p, g] += weight * (r + next_critics[g, w_next]) - critics[g, w]
    return errors / len(batch.reward)


@pytest.mark.parametrize("windows", [6, 200], ids=["few-windows", "many-windows"])
@given(seed=seeds)
def test_bellman_errors_match_a_float64_loop(windows, seed):
    inputs = problem(seed, windows, samples=50)
    np.testing.assert_allclose(jaxpoac.bellman_errors(*inputs), errors_by_loop(*inputs), atol=3e-6)


def test_bellman_errors_have_the_gradient_of_the_loop():
    policies, critics, next_critics, batch = problem(0, 6, samples=50)
    gradient = jax.grad(lambda g: jaxpoac.bellman_errors(policies, critics, g, batch).sum())
    bump = np.zeros_like(next_critics)
    bump[2, 3] = 1
    change = errors_by_loop(policies, critics, next_critics + bump, batch) - errors_by_loop(
        policies, critics, next_critics, batch
    )
    assert gradient(next_critics)[2, 3] == pytest.approx(change.sum(), rel=1e-5)


@pytest.mark.parametrize("field", ["window", "action", "next_window"])
@pytest.mark.parametrize("wrong", [-1, 6])
def test_an_index_out_of_range_is_not_silently_dropped(field, wrong):
    *classes, batch = problem(0, 6, samples=50)
    getattr(batch, field)[7] = wrong
    assert np.isnan(jaxpoac.bellman_errors(*classes, batch)).all()


def test_mismatched_shapes_are_named():
    policies, critics, next_critics, batch = problem(0, 6, samples=50)
    with pytest.raises(jaxpoac.InputError, match="next_critics"):
        jaxpoac.bellman_errors(policies, critics, next_critics[:, :5], batch)
    with pytest.raises(jaxpoac.InputError, match=r"batch\.reward"):
        jaxpoac.bellman_errors(policies, critics, critics, batch._replace(reward=np.zeros(3)))
    with pytest.raises(jaxpoac.InputError, match=r"batch\.action must hold integers"):
        jaxpoac.bellman_errors(policies, critics, critics, batch._replace(action=np.zeros(50)))


@given(seed=seeds, memory=st.integers(0, 1))
def test_residual_sums_match_a_float64_loop(seed, memory):
    rng, windows = np.random.default_rng(seed), Windows(3, 2, memory)
    window, action = rng.integers(windows.count, size=40), rng.integers(2, size=40)
    later = windows.advance(window, action, rng.integers(3, size=40))
    batch = jaxpoac.Transitions(window, action, rng.normal(size=40), later)
    critics, next_critics = rng.normal(size=(2, windows.count, 4))

    expected = np.zeros((2, windows.count * 2, 4))
    for w, a, r, w_next in zip(*batch, strict=True):
        residual = r + next_critics[w_next] - critics[w]
        expected[:, 2 * w + a] += residual, residual**2
    found = sums_of(batch, critics, next_critics, windows)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@jax.jit(static_argnums=3)
def sums_of(batch, critics, next_critics, windows):
    tallies = tally(
        jax.tree.map(lambda column: column[None], batch),
        np.ones((1, len(batch.reward)), bool),
        windows,
    )
    return residual_sums(take(tallies, 0), critics, next_critics, windows)


def whole_population(model, roll_in, windows):
    """Every outcome of probing step 1, repeated in proportion to its probability."""
    rows = []
    for s0, o0, s1, o1, a1, s2, o2 in itertools.product(range(2), repeat=7):
        a0 = roll_in[o0]
        chance = model.start[s0] * model.emission[s0, o0] * model.transition[s0, a0, s1]
        chance *= model.emission[s1, o1] / 2 * model.transition[s1, a1, s2] * model.emission[s2, o2]
        assert (chance * 4096).is_integer()
        w1 = windows.advance(o0, a0, o1)
        rows += [(w1, a1, model.reward[s1, a1], windows.advance(w1, a1, o2))] * int(chance * 4096)
    return jaxpoac.Transitions(*map(np.array, zip(*rows, strict=True)))


@pytest.mark.parametrize("roll_in", [(0, 0), (0, 1), (1, 0)])
def test_both_losses_have_mean_zero_at_the_true_link_and_only_there(roll_in):
    model = jaxpoac.make_tabular(
        transition=np.array([[[3, 1], [2, 2]], [[1, 3], [4, 0]]]) / 4,
        emission=np.array([[3, 1], [1, 3]]) / 4,
        reward=[[1.0, -2.0], [0.0, 3.0]],
        start=[0.5, 0.5],
        discount=0.9,
        horizon=3,
    )
    windows = Windows(2, 2, 1)
    probs = np.random.default_rng(0).dirichlet(np.ones(2), (3, windows.count))
    link = jaxpoac.exact.link_functions(model, TablePolicy(probs, windows)).critics
    critics = np.stack([link[1], link[1] + 0.5])
    next_critics = 0.9 * np.stack([link[2], link[2]])
    batch = whole_population(model, roll_in, windows)

    plain = jaxpoac.bellman_errors(probs[None, 1], critics, next_critics, batch)[0]
    first, _ = sums_of(batch, critics.T, next_critics.T, windows)
    weighted = 2 * probs[1].reshape(-1) @ np.asarray(first, float) / 4096
    np.testing.assert_allclose([plain, weighted], [[0, -0.5], [0, -0.5]], atol=2e-5)


@pytest.mark.parametrize(("policies", "critics", "tile"), [(1, 1, 4), (33, 10, 4), (300, 37, 16)])
def test_tiling_changes_nothing(policies, critics, tile):
    rng = np.random.default_rng(policies)
    values = rng.normal(size=critics).astype(np.float32)

    @jax.jit
    def narrow(mask, verdicts):
        return feasible.eliminate(
            mask,
            verdicts[:, None],
            lambda chosen: chosen[None],
            lambda chosen, rows: rows[:, chosen],
            tile,
        )

    mask, dense = feasible.full_mask(policies, critics), np.ones((policies, critics), bool)
    for _ in range(4):
        verdicts = rng.random(dense.shape) < rng.choice([0.0, 0.5, 1.0], critics, p=[0.2, 0.4, 0.4])
        verdicts[:200] &= policies < 200
        mask, dense = narrow(mask, jnp.asarray(verdicts)), dense & verdicts
        assert feasible.count_pairs(mask) == dense.sum()
        np.testing.assert_array_equal(feasible.viable_critics(mask), dense.any(axis=0))
        np.testing.assert_array_equal(
            feasible.best_feasible(mask, jnp.asarray(values), policies),
            np.where(dense, values, -np.inf).max(axis=1),
        )


@given(seed=st.integers(0, 2**16), cells=st.sampled_from([1, 3, 50]))
@pytest.mark.parametrize("samples", [1, 2, 37, 64])
def test_the_accelerators_sums_match_numpys(samples, seed, cells):
    rng = np.random.default_rng(seed)
    cell = rng.integers(cells, size=(3, samples)) + 50 * np.arange(3)[:, None]
    values = rng.normal(size=cell.shape).astype(np.float32)
    found = jax.jit(sorted_add)(jnp.zeros(150), cell, values)
    np.testing.assert_allclose(found, np.bincount(cell.flat, values.flat, 150), atol=1e-5)


def test_the_accelerators_sums_are_differentiable():
    cell, weights = jnp.array([[2, 0, 2, 2, 1]]), jnp.array([3.0, 5.0, 7.0])
    slopes = jax.grad(lambda values: sorted_add(jnp.zeros(3), cell, values) @ weights)
    np.testing.assert_array_equal(slopes(jnp.ones((1, 5))), [[7, 3, 7, 7, 5]])

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import jaxpoac
from jaxpoac import InputError, exact
from jaxpoac.core import sampling
from jaxpoac.models import sparse
from jaxpoac.models.sparse import SparseTabular, sparse_form

pytestmark = pytest.mark.usefixtures("quick_compilation")
seeds = st.integers(0, 999)


@given(seeds, st.tuples(*[st.integers(1, 4)] * 3), st.booleans())
def test_sparse_and_dense_forms_agree(draw_model, seed, sizes, by_action):
    dense = draw_model(seed, sizes, 0.9, by_action, zeros=True, horizon=3)
    probs = np.random.default_rng(seed).dirichlet(np.ones(sizes[1]), (3, sizes[2]))
    for answer in (
        exact.uniform_value,
        lambda model: exact.value(model, probs),
        lambda model: exact.optimal_value(model).value,
        lambda model: exact.best_memory_policy(model, 0, starts=4).value,
    ):
        assert answer(sparse_form(dense)) == pytest.approx(answer(dense), abs=1e-10)
    for field in ("transition", "emission"):
        np.testing.assert_array_equal(getattr(sparse_form(dense), field), getattr(dense, field))


@settings(max_examples=4)
@given(seeds, st.booleans())
def test_both_forms_play_the_same_episodes(draw_model, seed, by_action):
    @jax.jit
    def play(simulator):
        first, second = jax.random.split(jax.random.key(seed))
        states, seen = simulator.reset_batch(first, 200)
        return seen, simulator.step_batch(second, states, jnp.arange(200) % 3)

    dense = draw_model(seed, (7, 3, 6), 0.9, by_action, zeros=True, horizon=3)
    jax.tree.map(
        np.testing.assert_allclose, *map(play, (dense.simulator(), sparse_form(dense).simulator()))
    )


def test_no_threshold_leads_to_an_outcome_of_probability_zero():
    rng = np.random.default_rng(0)
    probs = rng.random((300, 1000)) * (rng.random((300, 1000)) < 0.05)
    probs /= probs.sum(axis=1, keepdims=True)
    table, rows = sampling.thresholds(probs), jnp.arange(300)[:, None].repeat(1000, axis=1)
    # A draw changes only at a threshold, so those and their neighbours cover every case.
    for edge in (table, np.nextafter(table, np.float32(0))):
        uniform = jnp.minimum(edge, 1 - 2.0**-24)
        for drawn in (
            sampling.draw(table, rows, uniform),
            sampling.SparseThresholds.of(csr_array(probs)).draw(rows, uniform),
        ):
            assert (probs[rows, drawn] > 0).all()


def test_a_large_table_is_converted_in_pieces_to_the_same_thresholds(monkeypatch):
    monkeypatch.setattr(sampling, "_CHUNK", 50)
    probs = np.random.default_rng(0).dirichlet(np.ones(7), (2, 7, 3))
    np.testing.assert_allclose(sampling.large_thresholds(probs), sampling.thresholds(probs), 1e-6)


@pytest.fixture
def ring(tmp_path):
    """Dense, it would take 14 GB. Action 1 leaves for state 0, and pays only from state 2."""
    steps = "".join(f"T: 0 : {s} : {(s + 1) % 30_000} 1\n" for s in range(30_000))
    (path := tmp_path / "ring.POMDP").write_text(
        "discount: 0.5\nvalues: reward\nstates: 30000\nactions: 2\nobservations: 1\nstart: 0\n"
        f"{steps}T: 1 : * : 0 1\nO: * uniform\nR: 1 : 2 : * : * 7\n"
    )
    return jaxpoac.load(path)


def test_a_large_file_is_read_sparse_and_saved_in_both_formats(ring, tmp_path):
    assert isinstance(ring, SparseTabular) and ring.moves.nnz == 60_000
    assert exact.optimal_value(dataclasses.replace(ring, horizon=3)).value == 7 / 4
    for name in ("copy.npz", "copy.POMDP"):
        jaxpoac.save_model(ring, tmp_path / name)
        copy = jaxpoac.load(tmp_path / name)
        assert (copy.moves != ring.moves).nnz == (copy.signals != ring.signals).nnz == 0
        np.testing.assert_array_equal(copy.reward, ring.reward)
    with pytest.raises(InputError, match="needs dense tables"):
        jaxpoac.geometry.prepare(ring)


def test_the_reader_gives_the_same_model_in_either_form(patrol_file, monkeypatch):
    path = patrol_file.with_name("greenhouse.POMDP")
    dense = jaxpoac.load(path)
    monkeypatch.setattr(sparse, "_SMALL_CELLS", 0)
    monkeypatch.setattr(sparse, "_SPARSE_SHARE", 1)
    monkeypatch.setattr("jaxpoac.formats.models.writes._QUICK_CELLS", 0)
    other = jaxpoac.load(path)
    assert isinstance(other, SparseTabular)
    for field in ("transition", "emission", "reward", "start"):
        np.testing.assert_allclose(getattr(other, field), getattr(dense, field), atol=1e-14)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"transition_values": [1, 0.5]}, r"transition\[1, 0\] sum to 0.5"),
        ({"transition_cells": [[0, 0, 1], [1, 0, 2]]}, "outside a table"),
        ({"emission_values": [1, -1]}, "negative"),
        ({"emission_cells": [[0.5, 0], [1, 0]]}, "integers"),
    ],
)
def test_a_bad_sparse_archive_is_refused(tmp_path, change, cause):
    arrays = {
        "transition_cells": [[0, 0, 1], [1, 0, 0]],
        "transition_values": [1, 1],
        "emission_cells": [[0, 0], [1, 1]],
        "emission_values": [1, 1],
        "observations": 2,
        "reward": [[0], [1]],
        "start": [1, 0],
    }
    np.savez(tmp_path / "good.npz", **arrays)
    assert exact.uniform_value(jaxpoac.load(tmp_path / "good.npz", horizon=4)) == 2
    np.savez(tmp_path / "bad.npz", **arrays | change)
    with pytest.raises(InputError, match=cause):
        jaxpoac.load(tmp_path / "bad.npz")

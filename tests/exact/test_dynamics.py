"""Exact code reaches a model through `Dynamics` alone, so transitions may be stored in any way."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxpoac import InputError, exact, geometry, load, save_model
from jaxpoac.exact.families import family_of
from jaxpoac.models.dynamics import EVERY_STATE, Dynamics
from jaxpoac.models.tabular import make_tabular


@dataclasses.dataclass(frozen=True)
class Sparse(Dynamics):
    """One sparse matrix for each step and action, and no dense form."""

    moves: list
    rewards: list
    emission: np.ndarray
    start: np.ndarray
    discount: float
    horizon: int

    reset = step = None

    @classmethod
    def of(cls, model):
        steps = range(model.covered_steps or 1)
        by_action = (model.transition_at(step).swapaxes(0, 1) for step in steps)
        moves = [list(map(scipy.sparse.csr_array, tables)) for tables in by_action]
        rewards = list(map(model.reward_at, steps))
        return cls(moves, rewards, model.emission, model.start, model.discount, model.horizon)

    @property
    def actions(self):
        return len(self.moves[0])

    @property
    def covered_steps(self):
        return len(self.moves) if len(self.moves) > 1 else None

    def push(self, step, action, beliefs):
        return (self.moves[: step + 1][-1][action].T @ beliefs.T).T

    def pull(self, step, action, values, at=EVERY_STATE):
        return (self.moves[: step + 1][-1][action][:, at] @ values.T).T

    def reward_at(self, step):
        return self.rewards[: step + 1][-1]

    def dense(self):
        raise InputError("No dense form.")


class Expandable(Sparse):
    def dense(self):
        transition = np.stack([matrix.toarray() for matrix in self.moves[0]], axis=1)
        tables = transition, self.emission, self.rewards[0], self.start
        return make_tabular(*tables, discount=self.discount, horizon=self.horizon)


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(0, 1), st.tuples(*[st.booleans()] * 3))
def test_sparse_matrices_give_the_values_of_every_history(oracle, seed, memory, kind):
    dense = oracle.model(seed, (3, 2, 2), 3, *kind)
    sparse, probs = Sparse.of(dense), oracle.policy(dense, memory, seed)
    uniform = np.full_like(probs, 1 / 2)
    assert exact.value(sparse, probs) == pytest.approx(oracle.value(dense, memory, probs))
    assert exact.uniform_value(sparse) == pytest.approx(oracle.value(dense, memory, uniform))
    assert exact.optimal_value(sparse).value == pytest.approx(oracle.optimum(dense))
    best = [exact.best_memory_policy(model, memory, starts=1) for model in (sparse, dense)]
    assert best[0].certified and best[0].value == pytest.approx(best[1].value)
    np.testing.assert_allclose(exact.occupancy(sparse, probs), exact.occupancy(dense, probs))
    links = [exact.link_functions(model, probs, 2).critics for model in (sparse, dense)]
    np.testing.assert_allclose(*links, rtol=1e-5, atol=1e-5)


def test_alpha_vectors_need_no_tables(oracle):
    dense = oracle.model(0, (3, 3, 3), 8, sparse=True)
    found = exact.optimal_value(Sparse.of(dense))
    assert "alpha vectors" in found.method
    assert found.value == pytest.approx(exact.optimal_value(dense).value)


def test_only_the_dense_diagnostic_is_lost_without_tables():
    tiger = load("tiger", horizon=3)
    sparse, dense = (family_of(model).diagnose().facts for model in (Sparse.of(tiger), tiger))
    assert (sparse["decodable"], dense["decodable"]) == (None, False)
    assert sparse["bilinear_ranks"] == dense["bilinear_ranks"]
    for fact in ("belief_errors", "optimal_value", "suggested_memory", "suggested_future"):
        assert sparse[fact] == pytest.approx(dense[fact])


def test_dense_work_asks_for_the_tables(tmp_path):
    tiger = load("tiger")
    for work in (exact.to_psr, exact.model_variants, geometry.prepare):
        with pytest.raises(InputError, match="No dense form"):
            work(Sparse.of(tiger))
    assert exact.core_tests(Expandable.of(tiger)).tests == exact.core_tests(tiger).tests
    save_model(Expandable.of(tiger), tmp_path / "tiger.POMDP")
    np.testing.assert_array_equal(load(tmp_path / "tiger.POMDP").transition, tiger.transition)

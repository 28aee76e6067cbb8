import dataclasses
import json

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.errors import InputError
from jaxpoac.envs.tasks.classics import random_pomdp, tiger
from jaxpoac.envs.tasks.locks import cued_lock, lock
from jaxpoac.exact import best_memory_policy, optimal_value, uniform_value
from jaxpoac.exact.alpha_vectors import back_up
from jaxpoac.exact.belief_tree import BeliefTree
from jaxpoac.exact.pruning import prune
from jaxpoac.exact.work import WorkLimit
from jaxpoac.formats.loading import load
from jaxpoac.models.tabular import make_tabular

seeds = st.integers(0, 999)
kinds = st.tuples(*[st.booleans()] * 3)


@given(seeds, st.tuples(*[st.integers(1, 3)] * 3), st.integers(1, 4), kinds)
def test_both_methods_and_every_meeting_point_match_recursion(oracle, seed, sizes, horizon, kind):
    model = oracle.model(seed, sizes, horizon, *kind)
    expected = pytest.approx(oracle.optimum(model), abs=1e-9)
    assert optimal_value(model).value == expected
    vectors = [np.zeros((1, model.states))]
    for step in reversed(range(horizon)):
        vectors.insert(0, back_up(model, step, vectors[0], WorkLimit(np.inf))[0])
    tree = BeliefTree(model)
    for at_step in vectors:
        assert tree.root_value((tree.beliefs @ at_step.T).max(axis=1)) == expected
        tree.grow()


@given(seeds, kinds)
def test_relabelling_and_rescaling_change_nothing(oracle, seed, kind):
    model = oracle.model(seed, (4, 3, 3), 5, *kind)
    s, a, o = map(np.random.default_rng(seed).permutation, (4, 3, 3))
    emission = model.emission[..., s, :][..., o]
    other = make_tabular(
        model.transition[..., s, :, :][..., a, :][..., s],
        emission[a] if emission.ndim == 3 else emission,
        1e-6 * (model.reward[..., s, :][..., a] + 5),
        model.start[s],
        discount=0.9,
        horizon=5,
    )
    shift = 5 * sum(0.9**h for h in range(5))
    for answer in (
        uniform_value,
        lambda m: optimal_value(m).value,
        lambda m: best_memory_policy(m, 0).value,
    ):
        assert 1e6 * answer(other) - shift == pytest.approx(answer(model), abs=1e-8)


@given(seeds, st.integers(1, 6), st.booleans())
def test_pruning_keeps_the_envelope_and_little_else(seed, states, with_ties):
    rng = np.random.default_rng(seed)
    vectors = rng.integers(3, size=(40, states)) if with_ties else rng.normal(size=(40, states))
    kept = vectors[prune(vectors.astype(float), WorkLimit(np.inf))]

    def margin(vector, rivals):
        """The most by which `vector` beats all rivals at one belief."""
        rows = np.column_stack([rivals - vector, np.ones(len(rivals))])
        last = np.eye(states + 1)[-1]
        bounds = [(0, 1)] * states + [(None, None)]
        return -scipy.optimize.linprog(-last, rows, 0 * rows[:, 0], [1 - last], [1], bounds).fun

    assert max(margin(vector, kept) for vector in vectors) < 1e-9
    if len(kept) > 1 and not with_ties:
        assert min(margin(kept[i], np.delete(kept, i, 0)) for i in range(len(kept))) > 0


@pytest.mark.parametrize("model", [lock(50, 0.3), cued_lock(50, 0.3)])
def test_long_locks_are_solved(model):
    assert optimal_value(model).value == pytest.approx(1)


def test_a_long_tiger_agrees_between_the_two_methods():
    model, vectors = tiger(20), np.zeros((1, 2))
    for step in reversed(range(20)):
        vectors, _ = back_up(model, step, vectors, WorkLimit(np.inf))
    assert optimal_value(model) == (pytest.approx((vectors @ model.start).max()), "belief tree")


@pytest.mark.parametrize("folder", ["real", "forms"])
def test_public_files_give_their_expected_values(shared, folder):
    checked = 0
    for name, facts in json.loads(
        (shared / "pomdp" / folder / "expected.json").read_bytes()
    ).items():
        if "error" in facts:
            continue
        model = load(str(shared / "pomdp" / folder / name), horizon=1)
        for key, answer in [
            ("uniform_policy_value", uniform_value),
            ("optimal", lambda m: optimal_value(m).value),
            ("belief_tree_value", lambda m: optimal_value(m).value),
        ]:
            for horizon, expected in facts.get(key, {}).items():
                found = answer(dataclasses.replace(model, horizon=int(horizon)))
                assert found == pytest.approx(expected, rel=1e-9, abs=1e-9), (name, key, horizon)
                checked += 1
    assert checked >= 40


def test_a_model_out_of_reach_is_refused_with_an_estimate():
    with pytest.raises(InputError, match=r"horizon 200 is out of reach.*10\^\d+ histories"):
        optimal_value(random_pomdp(30, 5, 20, horizon=200))


def test_effort_limits_the_work():
    with pytest.raises(InputError, match="out of reach"):
        optimal_value(random_pomdp(), effort=1e-4)
    with pytest.raises(InputError, match="effort"):
        optimal_value(tiger(), effort=0)


def _with_a_barred_action(seed, penalty, states, horizon):
    rng = np.random.default_rng(seed)
    transition, emission = rng.dirichlet([0.5] * 3, (3, 4)), rng.dirichlet([0.7] * 3, (4, 3))
    reward, start = rng.uniform(0, 10, (3, 4)), np.full(3, 1 / 3)
    reward[states, 3] = penalty
    without = make_tabular(transition[:, :3], emission[:3], reward[:, :3], start, horizon=horizon)
    return make_tabular(transition, emission, reward, start, horizon=horizon), without


@pytest.mark.parametrize("penalty", [-1e9, -1e12, -1e20])
@pytest.mark.parametrize("states", [[0, 1, 2], [1]])
def test_a_huge_penalty_on_a_useless_action_changes_no_optimum(penalty, states):
    for seed in range(3):
        model, without = _with_a_barred_action(seed, penalty, states, 7)
        assert optimal_value(model).value == pytest.approx(optimal_value(without).value, rel=1e-9)
        model, without = _with_a_barred_action(seed, penalty, states, 3)
        found, right = (best_memory_policy(own, 0) for own in (model, without))
        assert found.certified and found.value == pytest.approx(right.value, rel=1e-9)

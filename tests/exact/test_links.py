from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.envs.tasks.classics import t_maze, tiger
from jaxpoac.envs.tasks.locks import cued_lock, lock
from jaxpoac.exact import best_memory_policy, link_functions, link_residual
from jaxpoac.formats.loading import load
from jaxpoac.models.tabular import make_tabular


def worst_bellman_residual(oracle, model, memory, probs, critics):
    """The largest |E[r + discount * g' - g | history before o_h]|, so under any roll-in."""
    windows, worst = oracle.windows(model, memory), 0.0
    critics = np.vstack([critics, np.zeros(windows.count)])
    for step, past, law in oracle.histories(model, memory, model.horizon):
        total = 0.0
        for window, joint in enumerate(law, past * model.observations):
            total -= joint.sum() * critics[step, window]
            for action, chance in enumerate(probs[step, window]):
                total += chance * joint @ model.reward_at(step)[:, action]
                for seen, later in enumerate(oracle.after(model, step, joint, action)):
                    critic = critics[step + 1, windows.advance(window, action, seen)]
                    total += chance * model.discount * later.sum() * critic
        worst = max(worst, abs(total))
    return worst


def fit_over_all_histories(oracle, model, memory, probs):
    """Least-norm critics and their worst error, from one equation per history."""
    windows, equations = oracle.windows(model, memory), defaultdict(list)
    for step, past, law in oracle.histories(model, memory, model.horizon):
        by_window = enumerate(law, past * model.observations)
        target = sum(oracle.earned(model, windows, probs, step, *entry) for entry in by_window)
        equations[step, past].append([*law.sum(axis=1), target])
    critics, worst = np.zeros((model.horizon, windows.pasts, model.observations)), 0.0
    for cell, rows in equations.items():
        chances, targets = np.array(rows)[:, :-1], np.array(rows)[:, -1]
        critics[cell] = np.linalg.lstsq(chances, targets, rcond=1e-10)[0]
        worst = max(worst, np.abs(chances @ critics[cell] - targets).max())
    return critics.reshape(model.horizon, -1), worst


@pytest.mark.parametrize(
    ("model", "memory"),
    [(tiger(4), 1), (tiger(4), 2), (lock(4, 0.3), 0), (cued_lock(3, 0.3), 1), (t_maze(), 2)],
)
def test_the_link_has_no_bellman_residual_after_any_history(oracle, model, memory):
    probs = oracle.policy(model, memory)
    critics, residual = link_functions(model, probs)
    assert residual < 1e-10
    assert link_residual(model, memory) < 1e-12
    assert worst_bellman_residual(oracle, model, memory, probs, critics) < 1e-10
    critics[1] += 0.1
    assert worst_bellman_residual(oracle, model, memory, probs, critics) > 0.09


@pytest.mark.parametrize("memory", [0, 1, 2])
@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 3), st.tuples(*[st.booleans()] * 3))
def test_links_match_a_fit_over_all_histories(oracle, memory, seed, states, observations, kinds):
    model = oracle.model(seed, (states, 2, observations), 4, *kinds)
    probs = oracle.policy(model, memory, seed)
    expected, error = fit_over_all_histories(oracle, model, memory, probs)
    links = link_functions(model, probs)
    exists = error < 1e-9
    assert exists == (links.residual < 1e-9) == (link_residual(model, memory) < 1e-9)
    if exists:
        np.testing.assert_allclose(links.critics, expected, atol=1e-6, rtol=1e-6)


def test_a_noisy_bit_has_the_closed_form_link():
    flips = [[0.8, 0.2], [0.2, 0.8]]
    model = make_tabular(np.eye(2)[:, None], flips, [[1], [0]], [0.5, 0.5], horizon=2)
    critics = link_functions(model, np.ones((2, 2, 1))).critics
    # Only one belief precedes the first observation, so a constant is the least-norm link there.
    np.testing.assert_allclose(critics, [[1, 1], [4 / 3, -1 / 3]])


def test_batches_match_single_policies(oracle):
    probs = oracle.policy(tiger(), 0, batch=(2, 3))
    links, single = link_functions(tiger(), probs), link_functions(tiger(), probs[1, 2])
    assert links.residual.shape == (2, 3)
    np.testing.assert_allclose(links.critics[1, 2], single.critics)
    assert links.residual[1, 2] == pytest.approx(single.residual)


def test_missing_links_are_reported():
    assert link_residual(tiger(), 0) > 0.01
    assert link_residual(lock(50, noise=0.5), 1) > 0.01


def test_long_horizons_gather_no_spurious_residual():
    assert link_residual(lock(700, 0.3), 0) < 1e-12
    assert link_residual(tiger(200), 2) < 1e-12


def test_which_public_models_have_links_with_one_step_of_memory(shared):
    without = {"paint", "network", "1d", "loadunload", "4x3", "4x4", "tmaze5"}
    for name in without | {"tiger", "voicemail", "parr95"}:
        residual = link_residual(load(str(shared / f"pomdp/real/{name}.POMDP"), horizon=10), 1)
        assert residual > 0.1 if name in without else residual < 1e-12


def test_the_five_cell_maze_has_no_link_by_enumeration(oracle, shared):
    """Two histories that look alike now, but began with different cues, differ in value."""
    model = load(str(shared / "pomdp/real/tmaze5.POMDP"), horizon=10)
    probs, windows = best_memory_policy(model, 1).policy.probs, oracle.windows(model, 1)
    values = defaultdict(list)
    for step, past, law in oracle.histories(model, 1, 5):
        by_window = enumerate(law, past * model.observations)
        earned = sum(oracle.earned(model, windows, probs, step, *entry) for entry in by_window)
        values[step, past, *law.sum(axis=1)].append(earned)
    assert max(map(np.ptp, values.values())) > 1

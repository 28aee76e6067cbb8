import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.errors import InputError
from jaxpoac.envs.tasks.classics import t_maze, tiger
from jaxpoac.envs.tasks.locks import cued_lock, lock
from jaxpoac.exact import best_memory_policy, optimal_value, value
from jaxpoac.exact.enumeration import better_policies
from jaxpoac.exact.state_bound import StateBound
from jaxpoac.exact.window_chain import WindowChain
from jaxpoac.formats.loading import load


def every_value(model, windows):
    """The value of every deterministic policy, on the windows that can occur."""
    counts = [model.observations] + [windows.count] * (model.horizon - 1)
    free = np.arange(windows.count) < np.array(counts)[:, None]
    choices = np.zeros((model.actions ** free.sum(), *free.shape), int)
    choices[:, free] = list(itertools.product(range(model.actions), repeat=free.sum()))
    return value(model, np.eye(model.actions)[choices])


@given(st.integers(0, 999), st.sampled_from([(0, 5), (1, 2)]), st.booleans(), st.booleans())
def test_the_certified_value_is_the_best_of_all_policies(oracle, seed, shape, by_action, sparse):
    memory, horizon = shape
    model = oracle.model(seed, (4, 2, 2), horizon, True, by_action, sparse)
    windows = oracle.windows(model, memory)
    values = every_value(model, windows)
    best = best_memory_policy(model, memory, starts=1)
    assert best.certified
    assert best.value == pytest.approx(values.max(), abs=1e-10)
    assert oracle.value(model, memory, best.policy.probs) == pytest.approx(best.value)

    found = better_policies(WindowChain(model, windows), StateBound(model), values.min() - 1)
    assert value(model, np.eye(2)[found[0]]) == pytest.approx(values.max(), abs=1e-10)


def test_enumeration_repairs_a_local_optimum(oracle):
    repaired = 0
    for seed in range(40):
        model = oracle.model(seed, (4, 2, 2), 5, sparse=True)
        climbed = best_memory_policy(model, 0, starts=1, certify=False)
        if climbed.value < (best := every_value(model, oracle.windows(model, 0)).max()) - 1e-6:
            assert not climbed.certified
            assert best_memory_policy(model, 0, starts=1).value == pytest.approx(best)
            repaired += 1
    assert repaired


@pytest.mark.parametrize(
    ("model", "memory"),
    [(lock(50, 0.3), 0), (lock(50, 0.3), 1), (cued_lock(50, 0.3), 1), (t_maze(3), 3)],
)
@pytest.mark.parametrize("shift", [0, -7])
def test_deep_tasks_are_solved_and_certified_for_free(model, memory, shift):
    shifted = dataclasses.replace(model, reward=model.reward + shift)
    best = best_memory_policy(shifted, memory, certify=False)
    assert value(model, best.policy) == pytest.approx(1)
    assert best.certificate == "meets the fully observed bound"


def test_a_cued_lock_without_memory_is_a_guess_at_each_later_step():
    best = best_memory_policy(cued_lock(3, 0.0), 0)
    assert best.value == pytest.approx(1 / 4)


def test_a_full_history_reaches_the_global_optimum(oracle):
    model = oracle.model(5, (3, 2, 3), 4, varying=True)
    best = best_memory_policy(model, 3)
    assert best.certified
    assert best.value == pytest.approx(oracle.optimum(model))


def test_no_certificate_is_claimed_for_an_unproven_value():
    best = best_memory_policy(tiger(), 1)
    assert best.value < optimal_value(tiger()).value - 1
    assert (best.certified, best.certificate) == (False, "none")


KNOWN_ONE_STEP_VALUES = {
    "tiger": 5.3578,
    "paint": 1.2722,
    "network": 120.9575,
    "1d": 1.1567,
    "voicemail": 0.2308,
    "loadunload": 1.6149,
    "4x3": 0.5219,
    "4x4": 1.3848,
    "tmaze5": 1.8175,
    "parr95": 2.8895,
}


@pytest.mark.parametrize(("name", "known"), KNOWN_ONE_STEP_VALUES.items())
def test_public_models_reach_the_best_known_values(shared, name, known):
    model = load(str(shared / f"pomdp/real/{name}.POMDP"), horizon=10)
    best = best_memory_policy(model, 1)
    assert known - 5e-5 <= best.value <= optimal_value(model).value + 1e-9
    assert best.certified or name not in ("loadunload", "4x4", "tmaze5", "parr95")


@pytest.mark.parametrize("seed", range(6))
def test_few_starts_escape_the_plateau_of_a_sparse_maze(shared, seed):
    model = load(str(shared / "pomdp/real/tmaze5.POMDP"), horizon=10)
    best = best_memory_policy(model, 1, starts=128, seed=seed, certify=False)
    assert best.value == pytest.approx(KNOWN_ONE_STEP_VALUES["tmaze5"], abs=5e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"memory": 20}, "`memory=20`"), ({"memory": -1}, "`memory` must"), ({"starts": 0}, "starts")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        best_memory_policy(tiger(), **{"memory": 1} | options)

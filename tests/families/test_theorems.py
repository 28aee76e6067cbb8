import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from jaxpoac import InputError, exact
from jaxpoac.exact import theorems

E = math.e
COMMON = {"horizon": 2, "actions": 3, "epsilon": 0.5, "delta": 1 / E}
TABLES = {"states": 5, "observations": 7, "sigma": 0.1}
# Each expected value is the paper's formula, worked by hand with ln(1/δ) = 1.
BOUNDS = {
    2: (
        theorems.finite_class_samples,
        {"rank": 5, "pairs": E**6, "critic_bound": 11, "norm_product": E**2},
        5**2 * 2**4 * 11**2 * 3**2 * 7 * 3**2 * 4,
    ),
    3: (theorems.tabular_samples, TABLES | {"memory": 1}, 5**2 * 3**6 * 7**4 * 2**6 * 4 * 100),
    4: (theorems.tabular_global_samples, TABLES, 5**2 * 3**6 * 7**4 * 2**6 * 4 * 100),
    5: (
        theorems.tabular_samples,
        TABLES | {"memory": 0, "future": 3},
        5**2 * 3**5 * 7**3 * 2**6 * 4 * 100,
    ),
    6: (
        theorems.lqg_samples,
        {"states": 5, "observations": 7, "norm_bound": 2, "inverse_sensor_norm": 1, "degree": 3},
        420**3 * 4,
    ),
    7: (
        theorems.embedding_samples,
        {"rank": 5, "features": 9, "policies": E**3, "value_norm": 0.5, "sigma": 0.1},
        5**2 * 2**4 * 3**2 * 13 * 100 * 4,
    ),
    9: (
        theorems.decodable_samples,
        {"rank": 5, "memory": 2, "triples": E**6},
        5**2 * 2**6 * 3**4 * 7 * 4,
    ),
    10: (
        theorems.low_rank_samples,
        {"rank": 5, "memory": 2, "models": E**6, "sigma": 0.1},
        5**2 * 2**6 * 3**4 * 7 * 4 * 100,
    ),
    11: (
        theorems.low_rank_global_samples,
        {"rank": 5, "models": E**6, "sigma": 0.1},
        5**2 * 2**6 * 3**3 * 7 * 4 * 100,
    ),
}


@pytest.mark.parametrize("number", BOUNDS)
def test_sample_bounds_are_the_printed_formulas(number):
    theorem, sizes, expected = BOUNDS[number]
    assert theorem(**COMMON, **sizes) == pytest.approx(expected)
    assert theorem(**COMMON, **sizes, constant=3) == pytest.approx(3 * expected)


def test_theorems_1_and_8_by_hand():
    asked = []

    def deviation(batch, delta):
        asked.append(delta)
        return 0.01

    sizes = {"batch": 100, "rank": 2, "horizon": 3, "delta": 0.06, "norm_product": 0.02}
    first = theorems.provable_guarantee(deviation, lambda m, delta: 0.1, **sizes)
    log = math.log(24 * 5)
    assert first == pytest.approx((58, 1e-4, 100, 0.05 * math.sqrt(18 * log) + 0.2, 17_400))
    assert asked == pytest.approx([0.02, 0.06 / 175])

    eighth = theorems.disprovable_guarantee(deviation, lambda m, delta: 0.1, **sizes)
    log = math.log(24 * 1.04)
    assert eighth == pytest.approx(
        (39, 0.01, 100, math.sqrt(3 * (0.04 + 0.24 * log)) + 0.2, 11_700)
    )


@given(st.integers(1, 50), st.integers(1, 30), st.floats(0.01, 1))
def test_theorem_8_gives_theorem_1_and_the_batch_is_the_least(rank, horizon, epsilon):
    deviation = theorems.finite_class_deviation(pairs=1e6, actions=3, critic_bound=14)
    sizes = {"rank": rank, "horizon": horizon, "delta": 0.05}
    guarantee = functools.partial(theorems.provable_guarantee, deviation, deviation, **sizes)
    found = theorems.smallest_batch(guarantee, epsilon=epsilon)
    assert found.error <= epsilon < guarantee(batch=found.batch - 1).error
    # With the factor T that Theorem 8 prints, this would fail.
    general = theorems.disprovable_guarantee(
        deviation, deviation, batch=found.batch, transfer=lambda x: x, **sizes
    )
    assert general.rounds == found.rounds and general.error <= found.error


def test_lemma_12_needs_more_memory_for_weaker_observations():
    horizon, epsilon = 6, 0.2

    def regret(sigma, memory):
        """Of guessing a fixed bit from readings that are right with chance (1 + σ)/2."""
        emission = sigma * np.eye(2) + (1 - sigma) / 2
        stay, reward = np.eye(2)[:, None].repeat(2, axis=1), np.eye(2)
        model = jaxpoac.make_tabular(stay, emission, reward, [0.5, 0.5], horizon=horizon)
        best = exact.best_memory_policy(model, memory)
        assert best.certified
        return exact.optimal_value(model).value - best.value

    memories = [
        theorems.suggested_memory(rank=2, horizon=1000, sigma=sigma, epsilon=epsilon)
        for sigma in (1, 0.5)
    ]
    assert memories == [math.ceil(math.log(1e4)), math.ceil(16 * math.log(1e4))]
    # As printed, the memory shrinks with σ⁴: it asks for less just where more is needed.
    assert regret(1.0, 0) == pytest.approx(0) and regret(0.5, 0) > epsilon
    assert theorems.suggested_memory(rank=2, horizon=horizon, sigma=0.5, epsilon=epsilon) == 5


def test_a_bound_past_a_float_is_infinite():
    assert theorems.tabular_samples(**COMMON, **TABLES, memory=500) == math.inf


@pytest.mark.parametrize(
    "bad", [{"sigma": 0}, {"delta": 1}, {"epsilon": -1}, {"states": math.nan}, {"memory": "2"}]
)
def test_bad_numbers_are_refused_by_name(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        theorems.tabular_samples(**COMMON | TABLES | {"memory": 1} | bad)

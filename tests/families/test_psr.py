import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import InputError, Status, exact, provable
from jaxpoac.envs.tasks import families
from jaxpoac.envs.tasks.classics import random_pomdp, tiger
from jaxpoac.envs.tasks.locks import lock
from jaxpoac.exact import core_tests, to_psr
from jaxpoac.models.psr import make_psr

pytestmark = pytest.mark.usefixtures("quick_compilation")


def fields(model, **changes):
    return {field.name: getattr(model, field.name) for field in dataclasses.fields(model)} | changes


def density_matrix_value(probs, strength=0.8, angle=2.0):
    """The spin's value under a memoryless policy, from 2×2 density matrices."""
    state, total = np.eye(2) / 2, 0.0
    readings = [np.diag(np.sqrt([1 + z, 1 - z]) / np.sqrt(2)) for z in (strength, -strength)]
    halves = np.array([0, angle, -angle]) / 2
    turns = [np.array([[np.cos(x), -np.sin(x)], [np.sin(x), np.cos(x)]]) for x in halves]
    for rule in probs:
        read = [reading @ state @ reading for reading in readings]
        total += np.trace(read[0])
        state = sum(rule[o, a] * turns[a] @ read[o] @ turns[a].T for o, a in np.ndindex(2, 3))
    return total


@given(st.integers(0, 1000))
def test_exact_values_match_density_matrices(seed):
    probs = np.random.default_rng(seed).dirichlet([0.3] * 3, (8, 2))
    assert exact.value(families.spin(), probs) == pytest.approx(density_matrix_value(probs))


def test_the_task_has_negative_operators_and_needs_two_step_tests():
    model = families.spin()
    assert model.operators.min() < -0.3
    assert core_tests(model)[:2] == (((0,), (1,), (0, 1, 0)), 2)
    assert exact.link_residual(model, 1) > 0.01
    assert exact.link_residual(model, 1, 2, core_tests(model).future_policy) < 1e-12
    assert exact.link_residual(model, 1, 2, [1, 0, 0]) > 0.01, "without a turn, x stays hidden"


@given(st.integers(0, 1000), st.integers(2, 4), st.integers(2, 4))
def test_a_pomdp_and_its_psr_agree(seed, states, observations):
    model = random_pomdp(states, 2, observations, 3, concentration=2.0, discount=0.9, seed=seed)
    psr, found = make_psr(**fields(to_psr(model))), core_tests(model)
    probs = np.random.default_rng(seed).dirichlet([1, 1], (3, 2 * observations**2))
    assert exact.value(psr, probs) == pytest.approx(exact.value(model, probs))
    assert exact.uniform_value(psr) == pytest.approx(exact.uniform_value(model))
    assert exact.optimal_value(psr).value == pytest.approx(exact.optimal_value(model).value)
    assert len(found.tests) == len(psr.start) == states
    assert (found.future == 1) == (observations >= states)
    assert exact.link_residual(psr, 0, found.future, found.future_policy) < 1e-6

    for test, coordinate in zip(found.tests, psr.start, strict=True):
        joint = model.start * model.emission[:, test[0]]
        for action, seen in zip(test[1::2], test[2::2], strict=True):
            joint = joint @ model.transition[:, action] * model.emission[:, seen]
        assert coordinate == pytest.approx(joint.sum())


def test_tiger_keeps_its_values_and_links_as_a_psr():
    model, psr = tiger(4), to_psr(tiger(4))
    best = exact.best_memory_policy(psr, 2)
    assert best.value == pytest.approx(exact.best_memory_policy(model, 2).value)
    assert exact.link_residual(psr, 1) < 1e-9 < 0.01 < exact.link_residual(psr, 0)


def test_rewards_that_no_test_reveals_survive_conversion():
    model = dataclasses.replace(random_pomdp(3, 2, 1, 4), emission=np.ones((3, 1)))
    assert len(core_tests(model).tests) == 1 < len(to_psr(model).start)
    assert exact.optimal_value(to_psr(model)).value == pytest.approx(
        exact.optimal_value(model).value
    )


def test_a_psr_is_never_certified_by_a_bound_that_needs_states():
    best = exact.best_memory_policy(families.spin(5), 0)
    assert not best.certified
    assert best.value < exact.optimal_value(families.spin(5)).value


def test_candidates_of_a_psr_hold_its_true_pair():
    model = families.spin(4)
    classes = exact.classes_from_models(exact.model_variants(model, 3), 0, future=2)
    best = exact.best_memory_policy(model, 0)
    assert exact.value(model, classes.policies).max() == pytest.approx(best.value)
    links = exact.link_functions(model, classes.policies, 2).critics
    assert np.abs(classes.critics.reshape(3, 3, 4, -1) - links).max(axis=(1, 2, 3)).min() < 1e-5


def test_it_learns_from_the_core_tests_alone_and_stops_at_a_negative_probability():
    model, found = families.spin(), core_tests(families.spin())

    def run(model, seed):
        learner = provable(
            model, future=found.future, future_policy=found.future_policy, steps=400_000
        )
        return learner.run(jax.random.key(seed))

    best = exact.best_memory_policy(model, 0).value
    for seed in range(3):
        result = run(model, seed)
        value = exact.value(model, result.policy)
        assert value - 4 >= 0.9 * (best - 4)
        assert abs(result.estimate - value) < 0.1
    unchecked = dataclasses.replace(model, observe=model.observe * [1, 1, 2])
    assert run(unchecked, 0).status == Status.INVALID_OBSERVATION


SPIN = families.spin()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"operators": SPIN.operators * [[1], [1], [1.5]]}, r"operators, after .* negative prob"),
        ({"operators": SPIN.operators * 0.9}, r"operators, after .* sum to 0\.9,"),
        ({"start": [1, 0, 2]}, "start give observation 1 the negative probability -0.3"),
        ({"operators": SPIN.operators[..., :2]}, "operators has shape"),
        ({"observe": SPIN.observe[:1]}, "observe has shape"),
        ({"reward": np.full((2, 3), np.nan)}, r"reward\[0, 0\] is nan"),
        ({"discount": 2}, "discount"),
    ],
)
def test_bad_operators_are_refused_by_name(changes, words):
    with pytest.raises(InputError, match=words):
        make_psr(**fields(SPIN, **changes))


def test_what_a_psr_cannot_do_is_refused():
    with pytest.raises(InputError, match="same at every step"):
        to_psr(lock())
    with pytest.raises(InputError, match="out of reach"):
        exact.optimal_value(families.spin(1000))


def test_a_psrs_rivals_earn_their_exact_values_when_sampled():
    for rival in exact.model_variants(families.spin(3), 3):
        best = exact.best_memory_policy(rival, 1, starts=1, certify=False)
        value, error = exact.simulated_value(rival, best.policy, episodes=4096)
        assert abs(value - best.value) < 4 * error + 1e-5

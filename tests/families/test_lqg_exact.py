import dataclasses

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import InputError, load, save_model
from jaxpoac.envs.tasks.vectors import lqg
from jaxpoac.exact import lqg as exact
from jaxpoac.exact.lqg_links import (
    classes_from_models,
    link_functions,
    model_variants,
    smallest_future,
)
from jaxpoac.formats import archives
from jaxpoac.formats.policies import gains as files
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.models.lqg import LAYOUTS, make_lqg
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.gains import LinearPolicy

SEEDS = st.integers(0, 10_000)


def random_model(seed, states=2, actions=2, observations=2, horizon=4, discount=0.9):
    rng = np.random.default_rng(seed)

    def positive(size):
        root = rng.normal(size=(size, size))
        return root @ root.T / size + 0.2 * np.eye(size)

    shapes = (states, states), (states, actions), (observations, states)
    return make_lqg(
        *(0.7 * rng.normal(size=shape) for shape in shapes),
        *map(positive, (states, actions, states, observations, states)),
        horizon=horizon,
        discount=discount,
    )


def random_gains(seed, model, memory):
    size = VectorWindows(model.observations, model.actions, memory).size
    return 0.3 * np.random.default_rng(seed).normal(size=(model.horizon, *model.actions, size))


class Trace:
    """An episode whose every quantity is a matrix, applied to independent standard normals."""

    def __init__(self, model, memory):
        self.model, self.used = model, 0
        self.state = self.fresh(model.start_covariance)
        self.past = np.zeros((memory * (len(model.C) + len(model.R)), 120))

    def fresh(self, covariance):
        self.used += len(covariance)
        return np.pad(
            np.linalg.cholesky(covariance), ((0, 0), (120 - self.used, self.used - len(covariance)))
        )

    def step(self, gain, noise=0.0):
        """The mean reward."""
        model = self.model
        window = np.vstack([self.past, model.C @ self.state + self.fresh(model.observation_noise)])
        action = gain @ window + noise * self.fresh(np.eye(len(gain)))
        cost = np.trace(self.state.T @ model.Q @ self.state) + np.trace(action.T @ model.R @ action)
        self.state = model.A @ self.state + model.B @ action + self.fresh(model.state_noise)
        self.past = np.vstack([window, action])[len(model.C) + len(gain) :]
        return -cost

    def mean_of_critic(self, critic, future):
        model, state, rows = self.model, self.state, [self.past]
        for _ in range(future):
            rows.append(model.C @ state + self.fresh(model.observation_noise))
            state = model.A @ state + self.fresh(model.state_noise)
        return critic[0, 0] + np.trace(np.vstack(rows).T @ critic[1:, 1:] @ np.vstack(rows))


def traced_value(model, gains, memory, noise=0.0):
    trace = Trace(model, memory)
    return sum(model.discount**h * trace.step(gain, noise) for h, gain in enumerate(gains))


def bellman_error(model, memory, future, roll_in, gains, critics, step):
    trace = Trace(model, memory)
    for gain in roll_in[:step]:
        trace.step(gain)
    error = trace.mean_of_critic(critics[step], future) - trace.step(gains[step])
    if step + 1 < model.horizon:
        error -= model.discount * trace.mean_of_critic(critics[step + 1], future)
    return error


@given(SEEDS, st.integers(0, 3))
def test_values_match_a_trace_of_the_noises(seed, memory):
    model = random_model(seed, states=3)
    gains = random_gains(seed, model, memory)
    noisy = LinearPolicy(gains, np.full(2, 0.4), VectorWindows((2,), (2,), memory))
    assert exact.value(model, gains) == pytest.approx(traced_value(model, gains, memory))
    assert exact.value(model, noisy) == pytest.approx(traced_value(model, gains, memory, 0.4))
    both = jax.tree.map(lambda leaf: np.stack([leaf, 0 * leaf]), noisy)
    expected = [exact.value(model, noisy), exact.zero_action_value(model)]
    assert exact.value(model, both) == pytest.approx(expected)
    assert exact.value(model, Mixture(both)) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("seed", range(3))
def test_the_long_run_cost_per_step_is_scipys(seed):
    model = random_model(seed, states=3, discount=1.0)
    A, B, C = model.A, model.B, model.C
    cost = scipy.linalg.solve_discrete_are(A, B, model.Q, model.R)
    ahead = scipy.linalg.solve_discrete_are(A.T, C.T, model.state_noise, model.observation_noise)
    error = ahead - ahead @ C.T @ np.linalg.solve(
        C @ ahead @ C.T + model.observation_noise, C @ ahead
    )
    # The filter's form of the cost, where the code uses the controller's.
    rate = np.trace(model.Q @ error) + np.trace(cost @ (ahead - error))
    short, long = (
        exact.optimal_value(dataclasses.replace(model, horizon=steps)).value for steps in (300, 301)
    )
    assert short - long == pytest.approx(rate, rel=1e-8)


@given(SEEDS)
def test_the_whole_history_attains_the_kalman_riccati_optimum(seed):
    model = random_model(seed, states=3, actions=1)
    best = exact.best_memory_policy(model, 3)
    assert best.certified
    assert traced_value(model, best.policy.gains, 3) == pytest.approx(
        exact.optimal_value(model).value
    )


def test_the_best_memoryless_policy_is_the_one_that_bfgs_finds():
    model = random_model(1, states=3, observations=1)
    found = scipy.optimize.minimize(lambda x: -exact.value(model, x.reshape(4, 2, 1)), np.zeros(8))
    best = exact.best_memory_policy(model, 0)
    assert best.value == pytest.approx(-found.fun, rel=1e-6)
    assert not best.certified and best.value < 1.001 * exact.optimal_value(model).value


@given(SEEDS, st.integers(0, 2), st.sampled_from([(2, 2, 1), (2, 3, 1), (3, 1, 3), (2, 2, 2)]))
def test_only_the_true_link_has_zero_loss_under_any_roll_in(seed, memory, sizes):
    states, observations, future = sizes
    model = random_model(seed, states=states, observations=observations)
    gains, roll_in = (random_gains(seed + shift, model, memory) for shift in (0, 1))
    true, wrong = link_functions(model, np.stack([gains, roll_in]), future)

    def errors(critics):
        return [bellman_error(model, memory, future, roll_in, gains, critics, h) for h in range(4)]

    assert np.abs(errors(true)).max() < 1e-10 * np.abs(true).max()
    assert np.abs(errors(wrong)).max() > 1e-3
    promise = Trace(model, memory).mean_of_critic(true[0], future)
    assert promise == pytest.approx(exact.value(model, gains), abs=1e-10 * np.abs(true).max())


@pytest.mark.parametrize(("memory", "states", "actions"), [(0, 2, 2), (1, 1, 1)])
def test_the_bellman_errors_have_at_most_the_rank_of_the_quadratic_features(
    memory, states, actions
):
    model = random_model(0, states, actions, observations=states)
    policies = [random_gains(seed, model, memory) for seed in range(24)]
    size = memory * (states + actions) + states
    critics = np.random.default_rng(0).normal(size=(12, 4, size + 1, size + 1))
    errors = [
        [
            bellman_error(model, memory, 1, roll_in, *pair, 2)
            for pair in zip(policies[12:], critics, strict=True)
        ]
        for roll_in in policies[:12]
    ]
    assert 4 <= np.linalg.matrix_rank(errors, rtol=1e-10) <= 1 + size * (size + 1) // 2 < 12


@pytest.mark.parametrize("misprint", [None, "dropped trace", "swapped transposes", "sign"])
def test_each_misprint_in_lemma_27_gives_a_wrong_value(misprint):
    model = random_model(2, discount=1.0)
    gains, sensor = random_gains(3, model, 0), model.observation_noise
    form, constant = np.zeros((2, 2)), 0.0
    for step, gain in reversed(list(enumerate(gains))):
        closed, push = model.A + model.B @ gain @ model.C, model.B @ gain
        constant += np.trace(form @ (push @ sensor @ push.T + model.state_noise))
        if misprint != "dropped trace" or step == model.horizon - 1:
            constant += np.trace(gain.T @ model.R @ gain @ sensor)
        closed = closed.T if misprint == "swapped transposes" else closed
        form = closed.T @ form @ closed + model.Q + model.C.T @ gain.T @ model.R @ gain @ model.C
    value = (np.trace(form @ model.start_covariance) + constant) * (1 if misprint == "sign" else -1)
    assert np.isclose(value, exact.value(model, gains), rtol=1e-3) == (misprint is None)


@pytest.mark.parametrize(("states", "observations"), [(2, 2), (2, 1), (5, 2), (6, 3), (7, 3)])
def test_a_weak_sensor_needs_a_longer_future(states, observations):
    model, needed = lqg(states=states, observations=observations), -(-states // observations)
    assert smallest_future(model) == needed
    if needed > 1:
        with pytest.raises(InputError, match=f"Pass `future={needed}`"):
            link_functions(model, random_gains(0, model, 0), needed - 1)


def test_a_state_that_never_shows_has_no_link():
    model = make_lqg(np.eye(2), np.eye(2), [[1, 0]], 1, 1, 1, 1, horizon=3)
    assert smallest_future(model) is None
    with pytest.raises(InputError, match="never shows"):
        link_functions(model, random_gains(0, model, 0), 5)


def test_the_named_task_needs_its_observations_and_gains_from_memory():
    # With mean zero, the best policy that ignores its observations is the zero action.
    model = lqg()
    forgetful, best = (exact.best_memory_policy(model, memory).value for memory in (0, 1))
    assert exact.zero_action_value(model) < 2 * best and forgetful < 1.03 * best


def test_candidates_give_the_true_pair():
    model = lqg(horizon=3)
    models = model_variants(model, 4)
    classes = classes_from_models(models, 1)
    truth = [np.array_equal(variant.A, model.A) for variant in models].index(True)
    assert exact.value(model, classes.policies).argmax() == truth
    link = link_functions(model, classes.policies[1])
    np.testing.assert_allclose(classes.critics[4 * truth + 1], link, atol=1e-5)
    with pytest.raises(InputError, match="differ in horizon"):
        classes_from_models([model, lqg(horizon=4)], 1)


def test_a_cost_past_float64_is_named():
    model = make_lqg(10.0, 0.0, 1.0, 1, 1, 1, 1, horizon=400)
    assert exact.zero_action_value(model) == -np.inf
    with pytest.raises(InputError, match="Lower `horizon"):
        exact.optimal_value(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.ones((2, 3))}, r"A has shape \(2, 3\)"),
        ({"B": np.ones((3, 2))}, "B has shape .* states=2"),
        ({"C": [1.0, 0.0]}, r"C has shape \(2,\); expected \[observations,states\]"),
        ({"R": np.eye(3)}, "R has shape .* actions=2"),
        ({"Q": [[1, 0], [0, np.nan]]}, r"Q\[1, 1\] is nan"),
        ({"Q": [[1, 2], [2, 1]]}, "Q must be positive semidefinite, but has the eigenvalue -1"),
        ({"R": 0}, "R must be positive definite"),
        ({"state_noise": [[1, 0.5], [0, 1]]}, "state_noise must be symmetric"),
        ({"observation_noise": -1}, "observation_noise must be positive semidefinite"),
        ({"start_covariance": "big"}, "start_covariance must be a rectangular array"),
        ({"discount": 1.5}, "discount"),
        ({"horizon": 0}, "horizon"),
    ],
)
def test_bad_matrices_are_refused_by_name(change, message):
    with pytest.raises(InputError, match=message):
        make_lqg(**vars(lqg()) | change)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((8, 2, 5), "fit no memory"), ((7, 2, 2), "horizon is 7"), ((8, 3, 2), "expected")],
)
def test_a_policy_of_the_wrong_shape_is_refused(shape, message):
    with pytest.raises(InputError, match=message):
        exact.value(lqg(), np.zeros(shape))


def test_a_model_survives_its_file(tmp_path):
    model = random_model(0, states=3)
    save_model(model, path := tmp_path / "m.npz")
    loaded, arrays = load(path), archives.read_arrays(path)
    assert all(np.array_equal(getattr(loaded, name), getattr(model, name)) for name in LAYOUTS)
    assert (loaded.discount, loaded.horizon) == (0.9, 4)
    arrays["q"] = arrays.pop("Q")
    np.savez(path, **arrays)
    with pytest.raises(InputError, match=r"lacks 'Q'.*Did you mean 'Q'"):
        load(path)
    np.savez(path, transition=0, R=0)
    with pytest.raises(InputError, match="lacks 'emission'"):
        load(path)


def test_a_policy_survives_its_arrays_and_is_checked_against_the_model():
    model = lqg()
    policy = exact.best_memory_policy(model, 2).policy
    arrays = files.linear_policy_arrays(policy)
    for loaded in (
        files.linear_policy_from_arrays(arrays, None),
        files.linear_policy_from_arrays({"gains": policy.gains}, model),
    ):
        assert loaded.windows == policy.windows
        assert exact.value(model, loaded) == exact.value(model, policy)
    with pytest.raises(InputError, match="for 2 observation dimensions"):
        files.linear_policy_from_arrays(arrays, lqg(observations=1))
    with pytest.raises(InputError, match="gains has shape"):
        files.linear_policy_from_arrays(arrays, lqg(actions=1))
    with pytest.raises(InputError, match="env="):
        files.linear_policy_from_arrays({"gains": policy.gains}, None)

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import InputError, Transitions, bellman_errors
from jaxpoac.learn.provable.features.value import inverse_root
from jaxpoac.learn.provable.losses.standalone import bellman_loss, optimistic_value

H, J, M, D, A = 3, 5, 12, 4, 3
SEEDS = st.integers(0, 2**16)


def samples(seed):
    rng = np.random.default_rng(seed)
    now, later = rng.normal(size=(2, H, J, M, D)) + rng.normal(size=(2, H, J, 1, D))
    action = rng.permuted(np.broadcast_to(np.arange(M) % A, (H, J, M)), axis=-1)
    batch = Transitions(now, action, rng.normal(size=(H, J, M)), later)
    return rng.dirichlet(np.ones(A), (H, J, M)), batch


def fitted_value(probs, batch, ridge):
    """Last step first, regress the groups' mean targets on their mean features."""
    critic, chosen = np.zeros(D + 1), np.take_along_axis(probs, batch.action[..., None], -1)[..., 0]
    for h in reversed(range(H)):
        target = batch.reward[h] + batch.next_window[h] @ critic[:-1] + critic[-1]
        baseline = target.mean(axis=1, keepdims=True)
        target = (baseline + A * chosen[h] * (target - baseline)).mean(axis=1)
        means = np.c_[batch.window[h].mean(axis=1), np.ones(J)]
        normal = M * means.T @ means + ridge * np.diag([1] * D + [0])
        critic = np.linalg.solve(normal, M * means.T @ target)
    return means.mean(axis=0) @ critic


@given(SEEDS, st.floats(0.5, 20))
def test_without_optimism_the_value_is_that_of_the_least_squares_critic(seed, ridge):
    probs, batch = samples(seed)
    found = optimistic_value(probs, batch, 0.0, ridge)
    assert found == pytest.approx(fitted_value(probs, batch, ridge), abs=1e-3)


def test_the_bonus_is_the_most_that_errors_within_one_ellipsoid_can_add():
    """The value is linear in the groups' mean rewards. Errors e with Σ m·e² ≤ 1 add this much."""
    probs, batch = samples(0)
    rewards = batch.reward + np.eye(H * J).reshape(-1, H, J, 1)
    slopes = [fitted_value(probs, batch._replace(reward=reward), 0) for reward in rewards]
    most = np.linalg.norm(np.array(slopes) - fitted_value(probs, batch, 0)) / M**0.5
    plain, bold = (optimistic_value(probs, batch, optimism, 0.0) for optimism in (0.0, 2.0))
    assert bold - plain == pytest.approx(2 * most, rel=1e-2)


def test_the_gradient_matches_finite_differences():
    probs, batch = samples(1)
    direction = samples(2)[0] - probs
    slope = (jax.jit(jax.grad(optimistic_value))(probs, batch, 1.0, 1.0) * direction).sum()
    up, down = (optimistic_value(probs + s * direction, batch, 1.0, 1.0) for s in (0.02, -0.02))
    assert float(slope) == pytest.approx(float(up - down) / 0.04, rel=0.02)


def test_collinear_features_keep_the_inverse_accurate():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(10_000, 5)) @ rng.normal(size=(5, 40))
    normal = rows.T @ rows
    root = np.float64(inverse_root(np.float32(normal[None]), 1.0)[0])
    leverage = ((rows @ root) ** 2).sum()
    assert leverage == pytest.approx(5, rel=1e-2)


@given(SEEDS)
def test_the_mean_loss_is_the_tabular_kernels_error(seed):
    rng = np.random.default_rng(seed)
    policy, (critic, later) = rng.dirichlet(np.ones(A), 6), rng.normal(size=(2, 6))
    window, arrival = rng.integers(6, size=(2, 50))
    batch = Transitions(window, rng.integers(A, size=50), rng.normal(size=50), arrival)
    loss = bellman_loss(policy[window], batch.action, batch.reward, critic[window], later[arrival])
    wanted = bellman_errors(policy[None], critic[None], later[None], batch)[0, 0]
    assert float(loss.mean()) == pytest.approx(float(wanted), abs=1e-5)


def test_one_samples_loss_and_gradients():
    def loss(probs, value, next_value):
        return bellman_loss(probs, 1, 2.0, value, next_value, behaviour=0.25)

    found, slopes = jax.value_and_grad(loss, (0, 1, 2))(np.float32([0.5, 0.5]), 1.0, 3.0)
    assert (found, slopes[0].tolist(), *slopes[1:]) == (9, [0, 20], -1, 2)


def test_bad_samples_are_refused_or_nan():
    probs, zeros = np.full((2, 2), 0.5), np.zeros(2)
    assert np.isnan(bellman_loss(probs, np.array([-1, 2]), zeros, zeros, zeros)).all()
    with pytest.raises(InputError, match=r"next_value has shape \(2, 1\)"):
        bellman_loss(probs, np.array([0, 1]), zeros, zeros, zeros[:, None])
    with pytest.raises(InputError, match="action must hold integers"):
        bellman_loss(probs, zeros, zeros, zeros, zeros)
    probs, batch = samples(0)
    with pytest.raises(InputError, match=r"batch\.next_window has shape"):
        optimistic_value(probs, batch._replace(next_window=batch.next_window[..., 1:]))

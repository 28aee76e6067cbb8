import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from jaxpoac import Status, exact
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.learn.provable.tabular import operators, window_model
from jaxpoac.learn.provable.tabular.sketches import WholeMix
from jaxpoac.learn.provable.tabular.sweeps import sweep
from jaxpoac.learn.provable.tabular.window_model import Outcomes
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy

pytestmark = pytest.mark.usefixtures("quick_compilation")


def lock(seed=0, noise=0.1):
    return jaxpoac.load(f"lock:horizon=12,noise={noise},seed={seed}")


def learn(model, seed=0, **settings):
    return jaxpoac.provable(model, **{"steps": 150_000} | settings).run(jax.random.key(seed))


@pytest.mark.parametrize("noise", [0.1, 0.3])
def test_it_opens_locks_that_chance_opens_once_in_16_million(noise):
    for seed in range(5):
        result = learn(lock(seed, noise), seed)
        assert exact.value(lock(seed, noise), result.policy) >= 0.95
        assert result.status == Status.OK and result.env_steps <= 150_000


def test_it_explores_and_remembers_at_once():
    model = jaxpoac.load("cued-lock:horizon=10,noise=0.3")
    assert exact.value(model, learn(model, memory=1, steps=700_000).policy) >= 0.9


def test_without_a_link_function_it_still_nears_the_best(shared):
    model = jaxpoac.load(shared / "pomdp/real/loadunload.POMDP", horizon=10)
    assert exact.link_residual(model, 1) > 0.01
    uniform, found = exact.uniform_value(model), learn(model, memory=1, steps=2_000_000)
    assert (exact.value(model, found.policy) - uniform) / (1.6149 - uniform) >= 0.9


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-20, 0), (2.0**20, 0), (1, -512), (64, 1024)])
def test_shifting_and_scaling_rewards_changes_nothing(scale, shift):
    # Eighths and powers of two keep float32 exact, so the runs must agree exactly.
    dense = np.random.default_rng(0).integers(3, size=(12, 2, 4)) / 8
    model = dataclasses.replace(lock(), reward=8 * lock().reward + dense)
    plain, moved = (
        learn(model),
        learn(dataclasses.replace(model, reward=scale * model.reward + shift)),
    )
    np.testing.assert_array_equal(plain.policy.probs, moved.policy.probs)
    for field in ("optimistic_value", "measured_return"):
        expected = scale * getattr(plain.history, field) + 12 * shift
        np.testing.assert_allclose(getattr(moved.history, field), expected, rtol=1e-5)


@pytest.mark.parametrize("penalty", [-1e3, -1e9])
def test_a_barred_action_neither_spoils_learning_nor_is_ever_taken(penalty):
    # Three actions of four lose the lock. One of those is barred at each step.
    model = lock()
    loses = model.transition[:, 1, :, 0].argmax(axis=1)
    barred = dataclasses.replace(model, reward=model.reward + penalty * np.eye(4)[loses][:, None])
    assert exact.value(barred, learn(barred).policy) >= 0.95


def test_ten_times_the_budget_at_most_doubles_the_first_rounds():
    batches = [jaxpoac.provable(lock(), steps=10**power).batch for power in (6, 7, 8)]
    assert batches[0] < batches[1] <= 2 * batches[0] and batches[2] <= 2 * batches[1]


def test_small_distracting_rewards_do_not_end_exploration():
    for seed in range(3):
        crumbs = 0.01 * np.random.default_rng(seed).random((12, 1, 4))
        model = dataclasses.replace(lock(seed), reward=lock(seed).reward + crumbs)
        assert exact.value(model, learn(model, seed).policy) >= 1


def test_the_statistics_do_not_grow_with_rounds():
    def shapes(rounds):
        learner = jaxpoac.provable(lock(), rounds=rounds, batch=8)
        state = jax.eval_shape(learner.init, jax.random.key(0))
        return [leaf.shape for leaf in jax.tree.leaves((state.search, state.selection.kept))]

    assert shapes(200) == shapes(10_000)


regress = jax.jit(operators.regress, static_argnums=2)


@given(seed=st.integers(0, 2**32 - 1))
def test_the_running_regression_is_ridge_regression(seed):
    rng, windows = np.random.default_rng(seed), Windows(3, 2, 0)
    regression = operators.empty_regression(windows, 1)
    gram, moments = np.tile(np.eye(3), (3, 2, 1, 1)), np.zeros((3, 2, 3, 4))
    for _ in range(12):
        arrivals = rng.poisson(rng.choice([0.3, 30, 3000], (3, 1, 1)), (3, 2, 3))
        reward = rng.normal(size=(3, 2)) * arrivals.sum(axis=-1)
        regression = regress(regression, Outcomes(arrivals[None], reward[None], None), windows)
        mix = arrivals.sum(axis=(1, 2)) / max(arrivals.sum(), 1)
        for o, a in zip(*np.nonzero(arrivals.sum(axis=-1)), strict=True):
            gram[o, a] += arrivals[o, a].sum() / mix[o] * np.outer(mix, mix)
            moments[o, a] += np.outer(mix, [*arrivals[o, a], reward[o, a]])
    root, coefficients = (np.asarray(part[0], float) for part in regression)
    np.testing.assert_allclose(root @ root.swapaxes(-1, -2), np.linalg.inv(gram), atol=1e-4)
    np.testing.assert_allclose(coefficients, np.linalg.solve(gram, moments), atol=1e-3)


@pytest.mark.parametrize("size", [3, 9], ids=["unrolled", "matrix-products"])
def test_with_the_true_operators_a_sweep_gives_true_values(size):
    model = jaxpoac.load(f"random:states=3,observations={size},actions=2,horizon=4")
    windows, (transition, emission) = Windows(size, 2, 1), (model.transition, model.emission)
    beliefs = np.linalg.pinv(emission)
    flow = np.einsum("is,so,sat,tn->oain", beliefs, emission, transition, emission)
    reward = np.einsum("is,so,sa->oai", beliefs, emission, model.reward)
    true = operators.Operators(
        *(
            jnp.float32(np.tile(table, (4, windows.pasts) + (1,) * (table.ndim - 1)))
            for table in (flow, reward, np.zeros_like(flow))
        ),
        ending=None,
    )
    uniform = TablePolicy(np.full((4, windows.count, 2), 0.5), windows)
    typical = jnp.float32(exact.occupancy(model, uniform).sum(axis=-1))
    found = sweep(
        jax.random.key(0), true, typical, typical[..., None], jnp.zeros(1), WholeMix(windows, size)
    )
    value = exact.value(model, np.eye(2)[found.actions[..., 0]])
    assert found.value[0] == pytest.approx(value, rel=1e-4)
    assert value == pytest.approx(exact.best_memory_policy(model, 1).value, rel=1e-2)


def test_ucbvi_opens_a_short_lock():
    for seed in range(3):
        model = jaxpoac.load(f"lock:horizon=5,seed={seed}")
        result = jaxpoac.ucbvi(model, steps=50_000).run(jax.random.key(seed))
        assert exact.value(model, result.policy) >= 0.95
        loses = model.transition[:, 1, :, 0].argmax(axis=1)
        barred = dataclasses.replace(model, reward=model.reward - 1e9 * np.eye(4)[loses][:, None])
        result = jaxpoac.ucbvi(barred, steps=50_000).run(jax.random.key(seed))
        assert exact.value(barred, result.policy) >= 0.95


def test_pooling_steps_gives_each_cell_its_mean_over_time():
    rng, windows = np.random.default_rng(0), Windows(2, 2, 0)
    seen, action = (rng.integers(2, size=(rows, 50), dtype=np.int32) for rows in (4, 3))
    never = np.zeros(seen.shape, bool)
    table = np.array([[5.0, 7.0], [-1.0, 2.0]])
    episodes = Trajectory(seen, seen, action, jnp.float32(table[seen[:-1], action]), never, never)
    empty = window_model.empty_window_model(windows, 3, False)
    model, _, _ = window_model.observe(empty, episodes.samples(), jnp.float32(0.5), windows)
    pooled = model.pooled(jnp.float32(0.5))
    expected = 0.5 ** np.arange(3)[:, None, None] * (table - episodes.reward[0].max())
    np.testing.assert_allclose(pooled.means()[1] * model.unit, expected, atol=1e-5)
    assert (pooled.outcomes.visits.sum(axis=(1, 2)) == 150).all()

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, Status, provable
from jaxpoac.core.trajectories import Trajectory
from jaxpoac.envs.tasks.vectors import lqg
from jaxpoac.exact import lqg as exact
from jaxpoac.exact.lqg_links import classes_from_models, link_functions, model_variants
from jaxpoac.learn.collection.episodes import RoundPlan, play
from jaxpoac.learn.provable.probes.design import (
    DesignProbe,
    action_features,
    optimal_design,
    probed,
)
from jaxpoac.policies.gains import LinearPolicy
from jaxpoac.policies.quadratics import as_coefficients, as_form, products

# One sensor for two states, so that only a future of two steps has links.
WEAK = dataclasses.replace(lqg(horizon=3, observations=1), discount=0.9)


def ball(actions, count=4000):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(count, actions))
    lengths = np.minimum(rng.uniform(0, 2, (count, 1)), 1)
    return lengths * points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.mark.parametrize("actions", [1, 2, 3, 5])
def test_the_design_is_g_optimal_and_small(actions):
    design, features = optimal_design(actions), action_features(ball(actions))
    support, count = action_features(design.points), features.shape[1]
    inverse = np.linalg.inv(support.T * design.chances @ support)
    assert (features @ inverse * features).sum(axis=1).max() == pytest.approx(count, rel=1e-3)
    assert len(design.points) <= count * (count + 1) / 2
    assert not design.points[0].any() and np.linalg.norm(design.points, axis=1).max() < 1 + 1e-12


def test_appendix_c_needs_the_root_of_rho_and_the_upper_triangle():
    design, wanted = optimal_design(2), ball(2, 1)
    points, rho = design.points[1:], design.chances[1:] / design.chances[1:].sum()
    kronecker = np.array([[*a, *np.kron(a, a)] for a in points])
    assert np.linalg.matrix_rank(kronecker.T * rho @ kronecker) == 5 < kronecker.shape[1]

    kappa, target = action_features(points)[:, 1:], action_features(wanted)[0, 1:]
    matrix = kappa.T * np.sqrt(rho)
    alpha = matrix.T @ np.linalg.solve(matrix @ matrix.T, target)
    assert np.abs(alpha @ kappa - target).max() > 0.1
    corrected = alpha * np.sqrt(rho)
    np.testing.assert_allclose(corrected @ kappa, target, atol=1e-12)

    probe = DesignProbe(jnp.float32(3), 2, 1)
    weights = probe.weights(
        3 * np.float32(wanted).repeat(len(rho) + 1, 0), 3 * np.float32(design.points)
    )
    np.testing.assert_allclose(
        weights * design.chances, [1 - corrected.sum(), *corrected], atol=1e-5
    )


def test_forms_and_coefficients_agree():
    rng = np.random.default_rng(0)
    form, vector = np.float32(rng.normal(size=(3, 3))), np.float32(rng.normal(size=3))
    coefficients = as_coefficients(form)
    assert coefficients @ products(vector) == pytest.approx(vector @ form @ vector, rel=1e-5)
    np.testing.assert_allclose(as_form(coefficients, 3), (form + form.T) / 2, atol=1e-6)


def test_truncation_drops_only_the_wild_samples():
    observation = np.ones((2, 200, 1), np.float32)
    reward = -np.ones((1, 200), np.float32)
    observation[0, 3], observation[1, 5], reward[0, 7] = 1e3, 1e3, -1e6
    never = np.zeros((2, 200), bool)
    episodes = Trajectory(
        observation, observation, np.ones((1, 200, 1), np.float32), reward, never, never
    )
    samples = jax.jit(probed, static_argnums=(1, 2, 3, 4))(episodes, 1, 1, 1, 1, 6.0)
    assert np.flatnonzero(~samples.kept[0]).tolist() == [3, 5, 7]
    assert max(np.abs(column).max() for column in samples[:3]) == 1


def test_simulation_agrees_with_exact_values_and_the_true_link_has_no_loss():
    rng, batch = np.random.default_rng(0), 200_000
    model = dataclasses.replace(WEAK, state_noise=np.array([[0.5, 0.3], [0.3, 0.4]]))
    gains = 0.25 * rng.normal(size=(3, 3, 2, 4))
    links = link_functions(model, gains[:2], 2)
    search = provable(model, memory=1, future=2, policies=gains[:2], critics=links).search.loss
    roll_in = LinearPolicy(np.float32(gains[2]), np.float32([0.3, 0.1]), search.windows)

    @jax.jit
    def measure(key):
        plan = RoundPlan(
            key, roll_in, *(jnp.repeat(column, batch) for column in search.probe.strata(3))
        )
        episodes = play(model.simulator(), search.probe, plan, 4)
        critics = search.critics.swapaxes(0, 1)
        both = jnp.concatenate([critics, jnp.pad(critics[1:], ((0, 1), (0, 0), (0, 0)))], -1)
        terms = search.loss_terms(episodes)
        mean, square, _ = jax.vmap(search.loss_moments)(search.policies.swapaxes(0, 1), both, terms)
        return (
            episodes.reward[:3, -batch:],
            mean / jnp.sqrt((square - mean**2) / batch),
            terms.first_features[0],
        )

    rewards, scores, first = measure(jax.random.key(0))
    returns = 0.9 ** np.arange(3) @ np.float64(rewards)
    assert abs(returns.mean() - exact.value(model, roll_in)) < 4 * returns.std() / batch**0.5
    worst = np.abs(scores).max(axis=0)
    assert worst.diagonal().max() < 3.5 and min(worst[0, 1], worst[1, 0]) > 8
    np.testing.assert_allclose(
        search.critics[:, 0] @ first, exact.value(model, gains[:2]), rtol=0.05
    )


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"B": WEAK.B * [30, 0.03], "R": WEAK.R * [900, 0.0009]},
        {"C": 100 * WEAK.C, "observation_noise": 1e4 * WEAK.observation_noise},
        {"Q": 1e-5 * WEAK.Q, "R": 1e-5 * WEAK.R},
    ],
    ids=["plain", "action units", "sensor units", "cost units"],
)
def test_the_linear_search_nears_the_kalman_riccati_cost_in_any_units(change):
    model = dataclasses.replace(WEAK, **change)
    optimum, idle = exact.optimal_value(model).value, exact.zero_action_value(model)
    for seed in range(3):
        result = provable(model, memory=1, future=2).run(jax.random.key(seed))
        value = exact.value(model, result.policy)
        assert result.status == Status.OK and result.env_steps <= 1_000_000
        assert (value - idle) / (optimum - idle) > 0.95 and value > 1.02 * optimum
        assert result.estimate == pytest.approx(value, rel=0.05)
        assert result.history.optimistic_value[15] == pytest.approx(optimum, rel=0.05)


@pytest.fixture(scope="module")
def grid():
    classes = classes_from_models(model_variants(WEAK, 8), 1, 2)
    return provable(WEAK, memory=1, future=2, steps=3_000_000, **classes._asdict())


def test_the_grid_keeps_the_true_pair_and_finds_its_policy(grid):
    values = exact.value(WEAK, grid.search.loss.policies)
    truth, idle = values.argmax(), exact.zero_action_value(WEAK)
    kept = 0
    for seed in range(4):
        state = grid.advance(grid.init(jax.random.key(seed)), grid.rounds)
        result = grid.result(state)
        kept += int(state.search.mask[0, 9 * truth]) >> truth & 1
        assert np.nanmin(result.history.survivors) < 8**3 / 2
        assert (exact.value(WEAK, result.policy) - idle) / (values.max() - idle) > 0.9
    assert kept >= 3  # each run may lose it with chance delta


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (
            jaxpoac.outside_env(horizon=2, actions=(1,), observations=2),
            {},
            "needs real observations and actions",
        ),
        (WEAK, {"search": "Chain", "policies": 0, "critics": 0}, "Use `search` linear or grid"),
        (WEAK, {"search": "grid"}, "needs both policies and critics"),
        (WEAK, {"search": "linear", "policies": np.zeros((1, 2, 1))}, "takes no policies"),
        (WEAK, {"policies": np.zeros((1, 2, 4)), "critics": np.zeros((1, 2, 2))}, "policies has"),
        (WEAK, {"policies": np.zeros((1, 2, 1)), "critics": np.zeros((1, 3, 3))}, "critics has"),
        (WEAK, {"action_scale": 0}, "action_scale"),
        (WEAK, {"truncation": 1}, "truncation"),
        (WEAK, {"future": 0}, "`future`"),
        (lqg(states=9, actions=9), {}, "the limit is 8"),
        (lqg(horizon=100), {"memory": 99}, "Lower `memory`"),
        (dataclasses.replace(WEAK, horizon=None), {}, "`horizon`"),
    ],
)
def test_bad_settings_are_refused(env, settings, message):
    with pytest.raises(InputError, match=message):
        provable(env, **settings)

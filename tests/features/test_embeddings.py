import itertools

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.special import ndtr

from jaxpoac import InputError, exact
from jaxpoac.envs.tasks.classics import tiger
from jaxpoac.envs.tasks.vectors import hse, rich_lock
from jaxpoac.exact import embeddings
from jaxpoac.exact.simulation import simulated_value
from jaxpoac.learn.collection.episodes import RoundPlan, play
from jaxpoac.learn.collection.probes import UniformProbe
from jaxpoac.learn.provable.losses.standalone import bellman_loss
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.memory.windows import Windows
from jaxpoac.networks.actors import ActorPolicy
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.features import fourier_features
from jaxpoac.policies.tables import TablePolicy

MODEL = hse(horizon=3)
FEATURES = {"linear": lambda o: o, "fourier": fourier_features(jax.random.key(0), 32)}


def threshold_policy(seed):
    """At each step, one of two actions by the side of a plane. Also P(action | state), exactly."""
    rng = np.random.default_rng(seed)
    normals = rng.normal(size=(3, 8))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    above, below, _ = np.stack([rng.permutation(np.eye(3)) for _ in range(3)], axis=1)
    dense = {"kernel": normals[..., None] * above[:, None], "bias": above + below - 1}
    dense["bias"] *= 100
    module, windows = nn.Dense(3), VectorWindows((8,), 3, 0)
    variables = jax.tree.map(np.float32, {"params": dense})
    chance = ndtr(normals @ MODEL.means.T / MODEL.noise)[..., None]
    probs = chance * above[:, None] + (1 - chance) * below[:, None]
    return ActorPolicy(variables, None, module, windows, 3, greedy=True), probs


def state_values(probs):
    values = [np.zeros(6)]
    for chosen, reward, moves in zip(
        *(x[::-1] for x in (probs, MODEL.reward, MODEL.transition)), strict=True
    ):
        values.insert(0, (chosen * (reward + moves @ values[0])).sum(axis=1))
    return np.array(values[:-1])


def test_the_links_mean_is_the_value_of_each_state():
    policy, probs = threshold_policy(0)
    weights = embeddings.link_weights(MODEL, policy, FEATURES["linear"])
    np.testing.assert_allclose(weights @ MODEL.means.T, state_values(probs), atol=5e-3)
    found = simulated_value(MODEL, policy)
    assert abs(found.value - MODEL.start @ state_values(probs)[0]) < 4 * found.standard_error


@pytest.mark.parametrize("name", FEATURES)
def test_only_the_true_link_has_zero_loss_under_any_roll_in(name):
    policy, features, count = threshold_policy(0)[0], FEATURES[name], 40_000
    weights = embeddings.link_weights(MODEL, policy, features)
    for seed in (1, 2):
        switch = np.ones(count, np.int32)
        plan = RoundPlan(jax.random.key(seed), threshold_policy(seed)[0], switch, switch + 1)
        played = jax.jit(play, static_argnums=3)(MODEL, UniformProbe(3), plan, 2)
        now, later = (np.asarray(jax.vmap(features)(played.carry[h])) for h in (1, 2))
        probs = policy.probabilities(1, played.carry[1])
        for scale, is_link in ((1.0, True), (0.5, False)):
            values = scale * now @ weights[1], later @ weights[2]
            loss = np.asarray(bellman_loss(probs, played.action[1], played.reward[1], *values))
            assert (abs(loss.mean()) < 4 * loss.std() / count**0.5) == is_link


def test_the_bellman_error_matrix_has_the_rank_of_the_hidden_states():
    """Forty roll-ins against forty pairs, whose critics have eight weights a step."""
    rng, tables = np.random.default_rng(0), [threshold_policy(seed)[1] for seed in range(40)]
    moves, reward = MODEL.transition[0], MODEL.reward[0]
    reached = np.einsum(
        "s,psa,sat,ptb,tbu->pu",
        MODEL.start,
        np.array(tables)[:, 0],
        moves,
        np.array(tables)[:, 1],
        moves,
    )
    critics = rng.normal(size=(2, 40, 8)) @ MODEL.means.T
    targets = reward + np.einsum("sat,gt->gsa", moves, critics[1])
    residuals = (np.array(tables)[:, 2] * targets).sum(axis=-1) - critics[0]
    assert np.linalg.matrix_rank(reached @ residuals.T) == 6


def test_too_few_features_have_no_link():
    with pytest.raises(InputError, match="span 2 dimensions over 6 states"):
        embeddings.link_weights(MODEL, threshold_policy(0)[0], lambda o: o[:2])


@pytest.mark.parametrize("seed", range(3))
def test_neither_ignoring_observations_nor_greed_solves_hse(seed):
    model = hse(seed=seed)
    uniform, best = embeddings.uniform_value(model), embeddings.decoder_value(model)
    by_state = [np.tile(plan, (6, 1)).T for plan in itertools.product(range(3), repeat=6)]
    for actions in (*by_state, model.reward.argmax(axis=-1)):
        law, value = model.start, 0
        for step, action in enumerate(actions):
            value += law @ model.reward[step, range(6), action]
            law = law @ model.transition[step, range(6), action]
        assert (value - uniform) / (best - uniform) < 0.5


@pytest.mark.parametrize("noise", [0.0, 0.3, 0.5])
def test_rich_lock_references_have_closed_forms(noise):
    model = rich_lock(noise=noise)
    survival = ndtr(0.5**0.5 / noise) if noise else 1
    assert embeddings.decoder_value(model) == pytest.approx(survival**10, abs=5e-3)
    assert embeddings.uniform_value(model) == pytest.approx(4.0**-10)
    np.testing.assert_allclose(model.means @ model.means.T, np.eye(3), atol=1e-12)


def test_simulation_agrees_with_exact_values():
    model = tiger(horizon=4)
    probs = np.random.default_rng(0).dirichlet(np.full(3, 0.3), (3, 4, 12)).astype(np.float32)
    mixture = Mixture(TablePolicy(probs, Windows(2, 3, 1)))
    cases = [
        (model, mixture, exact.value(model, mixture)),
        (MODEL, None, embeddings.uniform_value(MODEL)),
    ]
    for env, policy, value in cases:
        found = simulated_value(env, policy)
        assert abs(found.value - value) < 4 * found.standard_error < 0.05 * abs(value)
        assert simulated_value(env, policy) == found != simulated_value(env, policy, seed=1)


@pytest.mark.parametrize(("kernel", "power"), [("gaussian", 2), ("laplace", 1)])
def test_fourier_features_approximate_their_kernel(kernel, power):
    features = fourier_features(jax.random.key(1), 20_000, bandwidth=2.0, kernel=kernel)
    points = np.float32([[0, 0, 0], [1, 0, 0], [1, 2, -2]])
    found = np.asarray(jax.vmap(features)(points))
    distance = np.linalg.norm(points[:, None] - points, axis=-1) / 2
    np.testing.assert_allclose(found @ found.T, np.exp(-(distance**power) / power), atol=0.03)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hse(noise=-1), "noise must be"),
        (lambda: hse(dimensions=5), "dimensions must be a whole number from 6"),
        (lambda: rich_lock(actions=10**9), "would need about"),
        (lambda: fourier_features(jax.random.key(0), bandwidth=0), "bandwidth must be"),
        (lambda: fourier_features(jax.random.key(0), kernel="gauss"), "Did you mean 'gaussian'"),
    ],
)
def test_bad_options_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()

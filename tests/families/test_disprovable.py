import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac import InputError, Status, Transitions, exact
from jaxpoac.envs.tasks import families
from jaxpoac.learn.provable.losses.discriminators import discriminator_losses
from jaxpoac.learn.provable.probes.scripted import estimation_table, make_probe
from jaxpoac.learn.provable.public import disprovable
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.futures import future_scripts

pytestmark = pytest.mark.usefixtures("quick_compilation")
WINDOWS, ACTIONS, SAMPLES = 12, 3, 200


def problem(seed):
    rng = np.random.default_rng(seed)
    # The last windows never occur, so their cells are empty.
    window, next_window = rng.integers(WINDOWS - 3, size=(2, SAMPLES))
    batch = Transitions(
        window, rng.integers(ACTIONS, size=SAMPLES), rng.random(SAMPLES), next_window
    )
    return rng.dirichlet([1] * ACTIONS, (5, WINDOWS)), *rng.normal(size=(2, 4, WINDOWS)), batch


def weighted_residuals(policies, critics, later, batch):
    residuals = critics[:, batch.window] - batch.reward - later[:, batch.next_window]
    return ACTIONS * policies[:, None, batch.window, batch.action] * residuals


def losses_by_sample(policies, critics, later, table, batch):
    values = table[:, batch.window // (WINDOWS // table.shape[1])]
    residuals = weighted_residuals(policies, critics, later, batch)[:, :, None]
    return np.maximum((values * residuals - values**2 / 2).mean(axis=-1).max(axis=-1), 0)


@pytest.mark.parametrize("cells", [4, 12])
@given(st.integers(0, 1000))
def test_the_tiled_kernel_matches_a_float64_loop(cells, seed):
    *classes, batch = problem(seed)
    table = np.random.default_rng(seed).normal(size=(600, cells))
    expected = losses_by_sample(*classes, table, batch)
    np.testing.assert_allclose(discriminator_losses(*classes, table, batch), expected, atol=2e-5)


@given(st.integers(0, 1000))
def test_the_closed_forms_are_least_squares(seed):
    *classes, batch = problem(seed)
    features = np.random.default_rng(seed).normal(size=(3, WINDOWS))
    # A repeated feature and a change of units leave the span as it is.
    awkward = np.vstack([features * [[1e3], [1], [1e-3]], features[:1]])
    residuals = weighted_residuals(*classes, batch).reshape(-1, SAMPLES).T
    for found, table in [
        (discriminator_losses(*classes, awkward, batch, span=True), features),
        (discriminator_losses(*classes, 4, batch), np.eye(4).repeat(3, axis=1)),
    ]:
        design = table[:, batch.window].T
        fitted = design @ np.linalg.lstsq(design, residuals)[0]
        np.testing.assert_allclose(
            found.ravel(), (fitted**2).mean(axis=0) / 2, rtol=2e-3, atol=1e-5
        )


def test_the_kernel_has_the_gradient_of_the_loop():
    *classes, batch = problem(0)
    rng = np.random.default_rng(0)
    point = [*classes, rng.normal(size=(600, 4))]
    slopes = jax.jit(jax.grad(lambda point: discriminator_losses(*point, batch).sum()))(point)
    for index, slope in enumerate(slopes):
        direction = rng.normal(size=slope.shape)
        low, high = (
            losses_by_sample(*point[:index], point[index] + step, *point[index + 1 :], batch).sum()
            for step in (-1e-6 * direction, 1e-6 * direction)
        )
        assert (slope * direction).sum() == pytest.approx((high - low) / 2e-6, rel=1e-3, abs=1e-4)


def test_bad_kernel_input_is_named_or_nan():
    *classes, batch = problem(0)
    with pytest.raises(InputError, match="5 cells"):
        discriminator_losses(*classes, 5, batch)
    with pytest.raises(InputError, match="discriminators has shape"):
        discriminator_losses(*classes, np.ones(4), batch)
    stray = batch._replace(window=np.append(batch.window[1:], WINDOWS))
    assert np.isnan(discriminator_losses(*classes, 4, stray)).all()
    assert np.isnan(discriminator_losses(*classes, np.ones((600, 4)), stray)).all()


def two_states():
    """Flip probability 0.2 and reward 1 in state 0, with a batch that is exactly their law."""
    flips, seen = [[0.8, 0.2], [0.2, 0.8]], np.array([0, 0, 0, 0, 1, 1, 1, 1, 1, 0])
    link = np.linalg.solve(flips, [1, 0])[None]
    batch = Transitions(seen, 0 * seen, np.repeat([1.0, 0.0], 5), seen)
    return np.ones((1, 2, 1)), link, 0 * link, batch


def test_equations_10_and_11_reject_the_true_pair_by_seeing_the_observation():
    *pair, batch = two_states()
    np.testing.assert_allclose(pair[1], [[4 / 3, -1 / 3]])
    printed = np.array([[8 / 15, -8 / 15]])
    assert discriminator_losses(*pair, printed, batch).item() == pytest.approx(0.142, abs=5e-4)
    assert discriminator_losses(*pair, 1, batch).item() < 1e-10


def test_algorithm_3_rejects_the_true_pair_by_taking_absolute_values():
    *pair, batch = two_states()
    table = np.array([[0.5], [-1.0]])
    losses = (table * (pair[1][0, batch.window] - batch.reward) - table**2 / 2).mean(axis=1)
    assert np.abs(losses).max() == pytest.approx(0.5)
    assert discriminator_losses(*pair, table, batch).item() == 0


@pytest.mark.parametrize("resumes", [False, True])
def test_the_estimation_policy_acts_from_step_h_minus_m_to_h(resumes):
    windows = Windows(2, 2, 2)
    probe = make_probe(
        estimation_table([1e-9, 1], windows), future_scripts(None, windows, 1), 5, 2, resumes
    )
    switch, length = probe.strata(5)
    zeros = np.zeros(6, np.int32)
    acted = jax.jit(jax.vmap(probe.act, (None, 0, None, None)))(
        jax.random.key(0), np.int32(switch - np.arange(5)[:, None]), zeros, zeros
    )
    rows = ["".join(map(str, row[:end])) for row, end in zip(acted.T.tolist(), length, strict=True)]
    expected = ["1", "11", "111", "0111", "00111", "00000"]
    assert rows == [row.ljust(5, "0") if resumes else row for row in expected]


def test_the_task_needs_two_steps_of_memory():
    model = families.decodable(observations=4)
    values = [exact.best_memory_policy(model, memory).value for memory in range(3)]
    assert values == pytest.approx([1, 1, 2])
    with pytest.raises(InputError, match="not decodable with `memory=1`"):
        exact.classes_from_models([model], 1, decodable=True)


def test_it_learns_a_decodable_model_without_candidates():
    model = families.decodable(observations=6)
    learner = disprovable(model, memory=2, steps=400_000)
    for seed in range(3):
        result = learner.run(jax.random.key(seed))
        assert exact.value(model, result.policy) - 0.25 >= 0.9 * 1.75
        assert result.status == Status.OK and result.env_steps <= 400_000


def test_window_discriminators_keep_every_true_pair_of_a_decodable_model():
    model = families.decodable(horizon=3, observations=4)
    rivals = [families.decodable(horizon=3, observations=4, seed=seed) for seed in range(6)]
    classes = exact.classes_from_models(rivals, 2, decodable=True)
    learner = disprovable(
        model, memory=2, discriminators="window", steps=200_000, **classes._asdict()
    )
    for seed in range(5):
        state = learner.advance(learner.init(jax.random.key(seed)), learner.rounds)
        feasible = np.asarray(state.search.mask)[0] >> np.arange(6)[:, None] & 1
        assert feasible[:, :6].diagonal().all()
        assert feasible.mean() < 0.25
        assert exact.value(model, learner.result(state).policy) == pytest.approx(1)


GRID = {"policies": np.full((1, 32, 2), 0.5), "critics": np.zeros((1, 32))}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"future": 2}, "Use `search` grid"),
        ({"discriminators": "past"}, "`search='grid'`"),
        ({"discriminators": "windw"}, "Did you mean 'window'"),
        ({"search": "grid"}, "needs both policies and critics"),
        (GRID | {"discriminators": np.ones((3, 7))}, "discriminators has shape"),
        (GRID | {"discriminators": np.full((3, 8), np.inf)}, r"discriminators\[0, 0\] is inf"),
        (GRID | {"discriminators": "window", "future": 2}, "needs no future"),
    ],
)
def test_settings_that_do_not_fit_say_what_does(settings, words):
    with pytest.raises(InputError, match=words):
        disprovable(families.decodable(observations=4), memory=1, **settings)

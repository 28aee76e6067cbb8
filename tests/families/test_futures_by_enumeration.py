"""The losses of the four discrete families, against every trajectory of a small model."""

import itertools
from typing import NamedTuple

import jax
import numpy as np
import pytest

from jaxpoac import exact
from jaxpoac.envs.tasks import families
from jaxpoac.exact import core_tests
from jaxpoac.exact.residuals import discriminators_from_models, window_values
from jaxpoac.learn.collection.episodes import RoundPlan, play
from jaxpoac.learn.provable.losses.probed import loss_sums
from jaxpoac.learn.provable.probes.scripted import estimation_table, importance_weights, make_probe
from jaxpoac.learn.provable.tallies import Tallies, tally
from jaxpoac.memory.windows import Windows
from jaxpoac.models.psr import PSR
from jaxpoac.models.tabular import make_tabular
from jaxpoac.policies.finite import FiniteClasses
from jaxpoac.policies.futures import critic_windows, future_scripts
from jaxpoac.policies.tables import TablePolicy


class Paths(NamedTuple):
    """Every trajectory, with its chance if its actions are forced and its expected rewards."""

    seen: np.ndarray
    acted: np.ndarray
    chance: np.ndarray
    reward: np.ndarray

    def window(self, windows, step):
        window = self.seen[0]
        for now in range(step):
            window = windows.advance(window, self.acted[now], self.seen[now + 1])
        return window

    def followed(self, scripts, first):
        """The chance that a mixture of scripts takes these actions, from step `first` on."""
        chances = np.ones((len(scripts), len(self.chance)))
        for place in range(scripts.shape[1]):
            chances *= scripts[:, place, self.seen[first + place], self.acted[first + place]]
        return chances.mean(axis=0)

    def rolled_in(self, policy, windows, steps):
        chance = self.chance
        for step in range(steps):
            chance = chance * policy[step, self.window(windows, step), self.acted[step]]
        return chance


def all_paths(model, steps):
    sizes = [model.observations, model.actions] * steps + [model.observations]
    grid = np.indices(sizes).reshape(len(sizes), -1)
    seen, acted, rewards = grid[::2], grid[1::2], []
    state = np.tile(model.start, (grid.shape[1], 1))
    for step in range(steps + 1):
        observe = model.observe if isinstance(model, PSR) else model.emission.T
        chance = (observe[seen[step]] * state).sum(axis=1)
        if step == steps:
            return Paths(seen, acted, chance, np.array(rewards))
        if isinstance(model, PSR):
            paid = (model.reward[seen[step], acted[step]] * state).sum(axis=1)
            state = np.einsum("nij,nj->ni", model.operators[seen[step], acted[step]], state)
        else:
            state = state * observe[seen[step]]
            paid = (state * model.reward_at(step).T[acted[step]]).sum(axis=1)
            state = np.einsum("ns,snt->nt", state, model.transition_at(step)[:, acted[step]])
        rewards.append(paid / np.where(chance > 0, chance, 1))


def one_step_decodable():
    """The observation shows a state's first bit. The last observation and action set its second."""
    rng = np.random.default_rng(0)
    transition = np.zeros((2, 2, 2, 2, 2))
    for shown, hidden, action in np.ndindex(2, 2, 2):
        transition[shown, hidden, action, :, shown ^ action] = rng.dirichlet([2, 2])
    emission = np.kron(np.eye(2), [[0.3, 0.7], [0.6, 0.4]])
    start = [0.5, 0, 0.5, 0]
    return make_tabular(transition.reshape(4, 2, 4), emission, rng.random((4, 2)), start, horizon=3)


SMALL_LOW_RANK = families.low_rank(states=12, rank=2, actions=2, observations=3, horizon=3)
UNEVEN_TESTS = np.eye(3)[[[0, 0], [1, 0], [0, 1]]][:, :, None].repeat(2, axis=2)
CASES = {
    "overcomplete": (families.overcomplete(horizon=3), 0, 2, None),
    "reactive": (families.overcomplete(horizon=3), 1, 2, [[0.6, 0.4, 0], [0.1, 0.2, 0.7]]),
    "psr": (families.spin(horizon=3), 1, 2, core_tests(families.spin()).future_policy),
    "psr-long-tests": (families.spin(horizon=3), 0, 3, UNEVEN_TESTS),
    "decodable": (families.decodable(horizon=3, observations=4), 2, 1, None),
    "low-rank": (SMALL_LOW_RANK, 1, 1, None),
    "low-rank-future": (SMALL_LOW_RANK, 1, 2, None),
}


class Case:
    def __init__(self, model, memory, future, future_policy):
        self.model, self.future, self.rng = model, future, np.random.default_rng(1)
        self.windows = Windows(model.observations, model.actions, memory)
        self.long = critic_windows(self.windows, future)
        self.scripts = future_scripts(future_policy, self.windows, future)
        self.estimation = self.policies()[0] / 2 + 0.5 / model.actions
        self.probe = make_probe(
            estimation_table(self.estimation, self.windows), self.scripts, model.horizon
        )
        self.weights = importance_weights(self.probe, self.scripts)
        self.policy = self.policies()
        self.link = exact.link_functions(model, self.policy, future, future_policy).critics

    def policies(self, *batch):
        shape = (*batch, self.model.horizon, self.windows.count)
        return self.rng.dirichlet(np.full(self.model.actions, 0.5), shape)

    def inputs(self, paths, step):
        return paths.window(self.long, step + self.future - 1)

    def expected_tallies(self, roll_in, step):
        paths = all_paths(self.model, step + self.future)
        chance = paths.rolled_in(roll_in, self.windows, step)
        chance = chance * self.estimation[paths.window(self.windows, step), paths.acted[step]]
        chance = chance * paths.followed(np.asarray(self.probe.scripts), step + 1)
        sums = np.zeros((3, self.long.count, self.model.actions, self.model.observations))
        for power, table in enumerate(sums):
            cell = self.inputs(paths, step), paths.acted[-1], paths.seen[-1]
            np.add.at(table, cell, chance * paths.reward[step] ** power)
        return Tallies(sums[0], sums[1], sums[2].sum(axis=-1))

    def moments(self, tallies, critics, step, cells=1):
        """The learner's sums of the loss and of its square, for each critic and cell."""
        later = np.pad(critics, ((0, 0), (0, 1), (0, 0)))[:, step + 1].T
        policy = self.policy[step].reshape(1, -1)
        found = learner_moments(tallies, critics[:, step].T, later, self.weights, policy, cells)
        return [np.asarray(total[0]) for total in found]

    def residuals(self, paths, policy, critic, step):
        """Terms whose sum over the paths, times the roll-in's chance, is the Bellman error."""
        taken = policy[step, paths.window(self.windows, step), paths.acted[step]]
        later = np.pad(critic, ((0, 1), (0, 0)))[step + 1, self.inputs(paths, step + 1)]
        earned = taken * paths.followed(self.scripts, step + 1) * (paths.reward[step] + later)
        promised = paths.followed(self.scripts, step) * critic[step, self.inputs(paths, step)]
        return earned - promised / self.model.actions


@jax.jit(static_argnums=5)
def learner_moments(tallies, critics, later, weights, policy, cells):
    return loss_sums(tallies, critics, later, weights, np.zeros(2)).moments(policy, cells)


@pytest.mark.parametrize("name", CASES)
def test_the_true_link_has_no_loss_under_any_roll_in_and_a_wrong_critic_has(name):
    case = Case(*CASES[name])
    wrong = case.link + case.rng.random(case.link.shape)
    for roll_in, step in itertools.product(case.policies(2), range(3)):
        tallies = case.expected_tallies(roll_in, step)
        first, _ = case.moments(tallies, np.stack([case.link, wrong]), step, case.windows.pasts)
        assert np.abs(first[0]).max() < 2e-6 < 1e-3 < np.abs(first[1]).max()

        paths = all_paths(case.model, step + case.future)
        residuals = case.residuals(paths, case.policy, wrong, step)
        error = paths.rolled_in(roll_in, case.windows, step) @ residuals
        assert first[1].sum() == pytest.approx(error, abs=1e-5)


def test_played_probes_follow_their_law_and_give_the_losss_variance():
    case, batch = Case(*CASES["psr-long-tests"]), 20_000
    roll_in = case.policies()
    strata = (np.int32(column).repeat(batch) for column in case.probe.strata(3))
    plan = RoundPlan(jax.random.key(0), TablePolicy(np.float32(roll_in), case.windows), *strata)

    @jax.jit
    def played(plan):
        samples = case.probe.samples(play(case.model, case.probe, plan, 5))
        return samples, tally(samples, samples.live, case.long)

    samples, tallies = jax.tree.map(np.asarray, played(plan))
    for step in range(3):
        found = jax.tree.map(lambda sums, step=step: sums[step], tallies)
        expected = case.expected_tallies(roll_in, step).count * found.count.sum()
        assert (np.abs(found.count - expected) <= 5 * np.sqrt(expected) + 2 * (expected > 0)).all()

    inputs, last, reward, following = (column[1] for column in samples[:4])
    window, action, future = np.unravel_index(
        (inputs * 3 + last) * 2 + following % 2, case.weights.future.shape
    )
    single, here, ahead = (np.asarray(weight) for weight in case.weights)
    centre = case.link[1].reshape(2, -1).mean(axis=1)[window]
    target = ahead[window, action, future] * (reward + case.link[2, following])
    losses = case.policy[1, window, action] * (target - single[window, action, 0] * centre)
    losses -= here[window, action, future] * case.link[1, inputs] - centre
    _, squares = case.moments(jax.tree.map(lambda sums: sums[1], tallies), case.link[None], 1)
    assert squares.sum() == pytest.approx((losses**2).sum(), rel=1e-3)


def bellman_rank(case, step, lead=0):
    """Over roll-ins that turn uniform `lead` steps early, and triples with a discriminator."""
    paths, roll_ins = all_paths(case.model, step + case.future), case.policies(40)
    roll_ins[:, step - lead :] = 1 / case.model.actions
    past = paths.window(case.windows, step) // case.model.observations
    columns = [
        case.residuals(paths, policy, case.rng.normal(size=case.link.shape), step)
        * case.rng.normal(size=case.windows.pasts)[past]
        for policy in case.policies(40)
    ]
    rows = [paths.rolled_in(roll_in, case.windows, step) for roll_in in roll_ins]
    return np.linalg.matrix_rank(np.array(rows) @ np.array(columns).T, tol=1e-10)


@pytest.mark.parametrize(
    ("setting", "lead", "bound"),
    [
        ((families.overcomplete(horizon=3), 0, 2, None), 0, 4),
        ((families.overcomplete(horizon=3), 0, 3, None), 0, 4),
        ((families.spin(horizon=3), 0, 2, None), 0, 3),
        ((families.spin(horizon=3), 1, 2, None), 0, 3 * 6),
        ((one_step_decodable(), 1, 1, None), 1, 4),
        ((SMALL_LOW_RANK, 1, 1, None), 1, 2),
        ((SMALL_LOW_RANK, 1, 2, None), 1, 2),
    ],
)
def test_the_bellman_error_matrix_has_at_most_the_stated_rank(setting, lead, bound):
    case = Case(*setting)
    assert 1 < bellman_rank(case, 2, lead) <= bound
    if lead:
        assert bellman_rank(case, 2) > bound, "the early uniform actions are what lowers the rank"


@pytest.mark.parametrize(
    ("model", "memory"), [(one_step_decodable(), 1), (families.decodable(3, observations=4), 2)]
)
def test_lemma_10_needs_the_return_given_the_window(model, memory):
    case = Case(model, memory, 1, None)
    given_window = window_values(model, case.policy)

    # Lemma 9's link: the return given the past and the decoded state, averaged over o.
    uniform = np.full_like(case.policy, 0.5)
    joint = exact.occupancy(model, uniform).reshape(3, case.windows.pasts, 4, -1)
    by_state = (joint * given_window.reshape(3, -1, 4, 1)).sum(axis=2, keepdims=True)
    by_state /= np.maximum(joint.sum(axis=2, keepdims=True), 1e-300)
    lemma_9 = (by_state * (joint > 0)).sum(axis=-1).reshape(3, -1)

    tallies = case.expected_tallies(case.policies(), 1)
    critics = np.stack([given_window, lemma_9])
    by_window, _ = case.moments(tallies, critics, 1, case.windows.count)
    by_past, _ = case.moments(tallies, critics, 1, case.windows.pasts)
    assert np.abs(by_past).max() < 1e-6
    assert np.abs(by_window[0]).max() < 1e-6 < 1e-3 < np.abs(by_window[1]).max()


def test_equations_16_and_17_misstate_the_probe_when_tests_share_a_suffix():
    case = Case(*CASES["psr-long-tests"])
    tests, suffixes = [(0, 0), (1, 0), (0, 1)], [(0,), (1,)]
    paths = all_paths(case.model, 3)
    drawn = 1 / 3 / (len(tests) + len(suffixes))
    for test in tests:
        forced = (test == paths.acted[1:].T).all(axis=1) & (paths.seen[1:] == 0).all(axis=0)
        truth = paths.chance[forced].sum() / 3
        printed = (paths.chance * drawn * forced * 2 * len(tests)).sum()
        assert printed == pytest.approx(1.2 * truth)

        cell = np.ravel_multi_index((0, test[0], 0, test[1], 0), (2, 3, 2, 3, 2))
        counts = case.expected_tallies(case.policy, 0).count.reshape(2, 3, -1)
        weighted = counts * np.asarray(case.weights.next_future) / 3
        assert len(tests) * weighted[..., cell].sum() == pytest.approx(truth, rel=1e-5)


def test_algorithm_2_loses_its_link_if_the_last_future_is_shortened():
    case = Case(*CASES["overcomplete"])
    paths = all_paths(case.model, 3)
    history = paths.window(Windows(2, 3, 2), 2) // 2
    taken = case.policy[2, paths.seen[2], paths.acted[2]]
    returns = np.bincount(history, paths.chance * taken * paths.reward[2])

    def misfit(inputs):
        chances = np.zeros((len(returns), inputs.max() + 1))
        np.add.at(chances, (history, inputs), paths.chance / 3)
        return np.abs(chances @ np.linalg.lstsq(chances, returns)[0] - returns).max()

    assert misfit(case.inputs(paths, 2)) < 1e-12 < 0.01 < misfit(paths.seen[2])
    assert case.probe.strata(3).length.tolist() == [2, 3, 4, 3]


@pytest.mark.parametrize("name", ["reactive", "psr", "low-rank", "decodable"])
def test_discriminators_from_models_are_expected_residuals(name):
    case, decodable = Case(*CASES[name]), name == "decodable"
    critic = case.rng.normal(size=case.link.shape)
    table = discriminators_from_models(
        [case.model],
        FiniteClasses(case.policy[None], critic[None]),
        future=case.future,
        future_policy=CASES[name][3],
        decodable=decodable,
    )
    for step in range(3):
        paths, cells = all_paths(case.model, step + case.future), table.shape[-1]
        cell = paths.window(case.windows, step) // (case.windows.count // cells)
        residuals = paths.chance * case.residuals(paths, case.policy, critic, step)
        mass = np.bincount(cell, paths.chance, cells) / case.model.actions**case.future
        expected = -np.bincount(cell, residuals, cells) / np.where(mass > 0, mass, 1)
        np.testing.assert_allclose(table[0, step], expected, atol=1e-5)

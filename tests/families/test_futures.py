import dataclasses

import jax
import numpy as np
import pytest

from jaxpoac import InputError, Status, exact, provable
from jaxpoac.envs.tasks import families
from jaxpoac.envs.tasks.classics import tiger
from jaxpoac.models.psr import PSR

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_the_task_has_no_one_step_link():
    model = families.overcomplete()
    assert model.states > model.observations
    assert exact.link_residual(model, 0, 2) < 1e-12 < 0.1 < exact.link_residual(model, 0)


def test_a_future_gives_tiger_a_link_without_memory_if_it_listens():
    assert exact.link_residual(tiger(), 0, 2) < 1e-12
    assert exact.link_residual(tiger(), 0, 2, future_policy=[0, 0.5, 0.5]) > 0.1


def best_blind_value(model):
    """The best of all action sequences."""
    if isinstance(model, PSR):
        moves = [model.operators.sum(axis=0).transpose(2, 0, 1)] * model.horizon
        rewards = [model.reward.sum(axis=0).T] * model.horizon
    else:
        moves = map(model.transition_at, range(model.horizon))
        rewards = map(model.reward_at, range(model.horizon))
    states, totals = model.start[None], np.zeros(1)
    for move, reward in zip(moves, rewards, strict=True):
        totals = (totals[:, None] + states @ reward).ravel()
        states = np.tensordot(states, move, 1).reshape(len(totals), -1)
    return totals.max()


@pytest.mark.parametrize(
    ("model", "memory"),
    [
        (families.overcomplete(), 0),
        (families.spin(), 1),
        (families.decodable(), 2),
        (families.low_rank(), 1),
    ],
)
def test_no_task_yields_to_a_policy_that_ignores_observations(model, memory):
    uniform = exact.uniform_value(model)
    best = exact.best_memory_policy(model, memory, starts=1, certify=False).value
    assert best_blind_value(model) - uniform < 0.7 * (best - uniform)


def test_the_linear_search_opens_the_lock_whatever_the_rewards_units():
    for seed, (scale, shift) in enumerate([(1, 0), (1, 0), (300, -1000)]):
        model = families.overcomplete(seed=seed)
        paid = dataclasses.replace(model, reward=scale * model.reward + shift)
        result = provable(paid, future=2).run(jax.random.key(seed))
        assert exact.value(model, result.policy) >= 0.9
        assert result.status == Status.OK and result.env_steps <= 1_000_000
        # Rewards past the horizon count for nothing.
        assert result.estimate == pytest.approx(exact.value(paid, result.policy), abs=0.05 * scale)


def test_the_grid_keeps_the_true_pair_under_a_users_policies():
    model, future_policy = families.overcomplete(horizon=5), [[0.6, 0.4, 0], [0.1, 0.2, 0.7]]
    rivals = exact.model_variants(model, 16)
    classes = exact.classes_from_models(rivals, 0, future=2, future_policy=future_policy)
    promises = np.concatenate([exact.value(rival, classes.policies) for rival in rivals])
    learner = provable(
        model,
        future=2,
        future_policy=future_policy,
        estimation_policy=[0.5, 0.3, 0.2],
        steps=300_000,
        **classes._asdict(),
    )
    truth = [rival is model for rival in rivals].index(True)
    for seed in range(5):
        state = learner.advance(learner.init(jax.random.key(seed)), learner.rounds)
        feasible = np.asarray(state.search.mask)[0] >> truth & 1 == 1
        assert feasible[17 * truth] and promises[feasible].min() > 0.5 > promises.min()
        assert exact.value(model, learner.result(state).policy) == pytest.approx(1)
        last = learner.budget.learning_rounds - 1
        assert state.history.optimistic_value[last] == pytest.approx(1, abs=0.1)


GRID = {"policies": np.full((2, 12, 3), 1 / 3), "critics": np.zeros((2, 72)), "future": 2}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"future": 0}, "`future` must be a whole number"),
        ({"future": 2.5}, "`future` must be a whole number"),
        ({"future": 8}, "GB.*Lower `future`"),
        ({"future": 1000}, "GB.*Lower `future`"),
        ({"future_policy": [1, 0, 0]}, "no effect with future=1"),
        ({"future": 2, "future_policy": [0.5, 0.5]}, "future_policy has shape"),
        ({"future": 2, "future_policy": [0.5, 0.5, 0.5]}, "future_policy sum to 1.5"),
        ({"estimation_policy": [1, 0, 0]}, "estimation_policy must give every action"),
        ({"estimation_policy": [np.nan, 0, 0]}, r"estimation_policy\[0\] is nan"),
        (GRID | {"memory": 1, "future": 3}, "critics has shape .* W=432"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(InputError, match=words):
        provable(families.overcomplete(), **settings)


def test_links_too_large_are_refused():
    with pytest.raises(InputError, match=r"GB.*Lower `future"):
        exact.link_residual(families.overcomplete(), 0, 30)

import jax
import numpy as np
import pytest

from jaxpoac import InputError, exact
from jaxpoac.envs.tasks import families
from jaxpoac.exact.residuals import discriminators_from_models
from jaxpoac.learn.provable.public import disprovable

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_the_task_and_its_rivals_have_rank_far_below_their_states():
    for model in exact.model_variants(families.low_rank(), 3):
        assert np.linalg.matrix_rank(model.transition.reshape(-1, 60)) == 3
        assert exact.link_residual(model, 1) < 1e-12


def test_classes_from_candidates_leave_only_the_true_pairs():
    model = families.low_rank(states=16, rank=2, actions=3, observations=2, horizon=3)
    rivals = exact.model_variants(model, 4)
    classes = exact.classes_from_models(rivals, 1, future=2)
    table = discriminators_from_models(rivals, classes, future=2)
    learner = disprovable(
        model, memory=1, future=2, discriminators=table, steps=1_000_000, **classes._asdict()
    )
    truth = [rival is model for rival in rivals].index(True)
    same_policy = (classes.policies[:, None] == classes.policies).all(axis=(2, 3, 4))
    true_pairs = same_policy @ np.eye(4, 16, 4 * truth)
    for seed in range(3):
        state = learner.advance(learner.init(jax.random.key(seed)), learner.rounds)
        feasible = np.asarray(state.search.mask)[0] >> np.arange(4)[:, None] & 1
        np.testing.assert_array_equal(feasible, true_pairs)
        value = exact.value(model, learner.result(state).policy)
        assert value == pytest.approx(exact.value(model, classes.policies[truth]))


def test_signed_factors_may_give_a_valid_model_and_bad_ones_are_named():
    rest = {"emission": np.eye(2), "reward": np.zeros((2, 1)), "start": [1, 0], "horizon": 2}
    arrivals = [[0.5, 0.5], [0.1, -0.1]]
    model = families.make_low_rank([[[1, 5]], [[1, -2]]], arrivals, **rest)
    np.testing.assert_allclose(model.transition[:, 0], [[1, 0], [0.3, 0.7]])
    with pytest.raises(InputError, match=r"transition\[0, 0, 1\] is -0.1"):
        families.make_low_rank([[[1, 6]], [[1, -2]]], arrivals, **rest)
    with pytest.raises(InputError, match="arrivals has shape"):
        families.make_low_rank(np.ones((2, 1, 3)), arrivals, **rest)


def test_too_many_discriminators_are_refused_with_the_remedy():
    model = families.low_rank(states=4, rank=2, actions=2, observations=2, horizon=2)
    classes = exact.classes_from_models([model], 1)
    classes = classes._replace(critics=classes.critics.repeat(10_000, axis=0))
    with pytest.raises(InputError, match=r"100,000,000 discriminators.*discriminators=.past"):
        discriminators_from_models([model] * 10_000, classes)

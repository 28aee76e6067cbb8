import dataclasses

import numpy as np
import pytest

from jaxpoac.core.errors import InputError
from jaxpoac.envs.tasks.classics import random_pomdp, tiger
from jaxpoac.envs.tasks.locks import cued_lock, lock
from jaxpoac.exact import best_memory_policy, classes_from_models, model_variants, value
from jaxpoac.models.tabular import make_tabular


def test_classes_hold_each_best_policy_and_each_link(oracle):
    models = [oracle.model(seed, (states, 2, 3)) for seed, states in enumerate([2, 3, 2])]
    policies, critics = classes_from_models(models, 1)
    assert (policies.shape, critics.shape) == ((3, 3, 18, 2), (9, 3, 18))
    assert policies.dtype == critics.dtype == np.float32
    for i, model in enumerate(models):
        values = [oracle.value(model, 1, probs) for probs in policies]
        assert values[i] == pytest.approx(best_memory_policy(model, 1).value)
        promised = critics[3 * i : 3 * i + 3, 0, :3] @ (model.start @ model.emission)
        np.testing.assert_allclose(promised, values, atol=1e-5)


def test_equal_candidates_keep_the_shapes():
    policies, critics = classes_from_models([lock(3)] * 2, 0)
    assert (len(policies), len(critics)) == (2, 4)


@pytest.mark.parametrize(
    ("field", "other"),
    [("actions", 2), ("observations", 2), ("horizon", 2), ("discount", 0.5)],
)
def test_mismatched_candidates_are_refused_by_name(field, other):
    with pytest.raises(InputError, match=f"differ in {field}: number 2"):
        classes_from_models([random_pomdp(), random_pomdp(**{field: other})], 0)


def test_empty_and_oversize_requests_are_refused():
    with pytest.raises(InputError, match="empty"):
        classes_from_models([], 0)
    with pytest.raises(InputError, match="fewer candidates"):
        classes_from_models([tiger()] * 10_000, 1)
    with pytest.raises(InputError, match="fewer candidates"):
        model_variants(tiger(), 10**9)


@pytest.mark.parametrize(
    ("model", "memory", "best"), [(lock(12, 0.3), 0, 1), (cued_lock(6), 1, 1), (tiger(), 1, 5.3578)]
)
def test_variants_are_valid_rivals_and_hide_the_model(model, memory, best):
    variants = model_variants(model, 32)
    assert sum(variant is model for variant in variants) == 1
    for variant in variants:
        make_tabular(variant.transition, variant.emission, variant.reward, variant.start)
    policies = classes_from_models(variants, memory).policies
    values = value(model, policies)
    assert values[variants.index(model)] == pytest.approx(best, abs=1e-4)
    assert len(np.unique(policies, axis=0)) >= 24
    assert (values < 0.9 * best).sum() >= 24


def test_lock_variants_share_prefixes_of_every_length():
    def code(model):
        return model.transition[:, 1, :, 1].argmax(axis=1)

    model = lock(6)
    rivals = [variant for variant in model_variants(model) if variant is not model]
    assert {np.argmax(code(rival) != code(model)) for rival in rivals} == set(range(6))


def test_the_seed_decides_the_variants_and_the_position():
    model = tiger()
    assert len({model_variants(model, 16, seed).index(model) for seed in range(8)}) > 3
    for one, again in zip(model_variants(model, 4, 1), model_variants(model, 4, 1), strict=True):
        np.testing.assert_array_equal(one.reward, again.reward)
    assert len(model_variants(dataclasses.replace(model, horizon=None), 1)) == 1

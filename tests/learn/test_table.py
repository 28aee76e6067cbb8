"""Settings choose parts through one table, and a result says what came of it."""

import inspect
import pickle

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.learn.provable.builder import RECIPES
from jaxpoac.learn.provable.options import DEFAULTS

LOCK = jaxpoac.load("lock:horizon=2,actions=2")


@pytest.mark.parametrize("method", ["provable", "disprovable", "ucbvi"])
def test_a_builder_takes_the_settings_of_its_recipes_and_passes_each_on(method, monkeypatch):
    build, usual = getattr(jaxpoac, method), vars(DEFAULTS)
    _, *arguments = inspect.signature(build).parameters.values()
    settings = set().union(*(row.settings for key, row in RECIPES.items() if key[0] == method))
    assert {item.name: item.default for item in arguments} == {
        name: usual[name] for name in settings
    }
    monkeypatch.setattr("jaxpoac.learn.provable.public.build_learner", lambda *given: given[2])
    monkeypatch.setattr("jaxpoac.learn.provable.public.warn_of_limits", lambda *_: None)
    options = build(LOCK, **{name: name for name in settings})
    assert all(getattr(options, name) == name for name in settings)


def test_spelling_out_the_default_estimation_policy_changes_nothing():
    classes = {"policies": np.full((1, 2, 2), 0.5), "critics": np.zeros((1, 2))}
    for settings in ({}, classes):
        plain = jaxpoac.provable(LOCK, **settings)
        spelt = jaxpoac.provable(LOCK, estimation_policy=[0.5, 0.5], **settings)
        jax.tree.map(np.testing.assert_array_equal, plain, spelt)


@pytest.mark.usefixtures("quick_compilation")
def test_another_estimation_policy_acts_in_the_same_search():
    learner = jaxpoac.provable(LOCK, estimation_policy=[0.9, 0.1], batch=32, rounds=20)
    state, _ = learner.step(learner.init(jax.random.key(0)))
    stray = np.asarray(learner.ask(state).plan.policy.probs) % (5 / 6)
    np.testing.assert_allclose(6 * stray, np.broadcast_to([0.9, 0.1], stray.shape), rtol=1e-4)
    assert learner.result(state).algorithm == "link-regression"


def test_a_result_names_its_winner():
    learner = jaxpoac.ucbvi(LOCK, batch=8, rounds=6)
    states = jax.vmap(learner.init)(jax.random.split(jax.random.key(0), 2))
    standings = states.selection.standings._replace(order=np.array([[0, 1], [1, 0]]))
    results = jax.vmap(learner.result)(
        states._replace(selection=states.selection._replace(standings=standings))
    )
    assert results.finalist.tolist() == ["windows", "best-played"]
    one = pickle.loads(pickle.dumps(results.pick(1)))
    assert (one.algorithm, one.finalist, one.status) == ("ucbvi", "best-played", 0)


def test_learners_with_equal_settings_share_a_compilation():
    for env in (LOCK, jaxpoac.load("random:observations=100,horizon=3")):
        first, second = (jax.tree.structure(jaxpoac.provable(env)) for _ in range(2))
        assert first == second

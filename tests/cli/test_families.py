"""Each model family, from ENV and flags to a learner, a file and a value."""

import json

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, exact
from jaxpoac.cli.main import main
from jaxpoac.learn.loop import Learner
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.runs.outcomes import outcome, reference_values, unmeasured_outcome
from jaxpoac.sweep import preview_sweep

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize(
    ("settings", "search"),
    [
        (Settings("overcomplete"), "future-regression"),
        (Settings("tiger", future=2, variants=2), "probed-grid"),
        (Settings("decodable"), "decodable"),
        (Settings("low-rank:states=12,horizon=3", variants=2), "discriminator-grid"),
        (Settings("lock:horizon=3", search="chain", variants=4), "chain"),
        (Settings("lqg"), "quadratic"),
        (Settings("lqg:horizon=3", variants=2), "quadratic-grid"),
        (Settings("hse"), "features"),
    ],
    ids=lambda item: getattr(item, "env", ""),
)
def test_each_family_gets_its_search_and_references(settings, search):
    experiment = prepare(settings)
    references = reference_values(experiment)
    assert experiment.learner.search.name == search
    assert references["uniform_value"] < references["reference_value"]


def test_a_chain_keeps_each_candidates_own_link():
    env, classes = (found := prepare(Settings("lock:horizon=3", search="chain"))).env, found.classes
    best = exact.value(env, classes.policies).argmax()
    link = exact.link_functions(env, classes.policies[best]).critics
    assert len(classes.critics) == len(classes.policies) == 64
    np.testing.assert_allclose(classes.critics[best], link, atol=1e-5)


def test_decodable_candidates_get_discriminators_of_the_window():
    settings = Settings("decodable:horizon=3,observations=4", variants=1)
    loss = prepare(settings).learner.search.loss
    assert loss.discriminators.cells == loss.windows.count


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (Settings("lqg", method="disprovable", search="grid"), "`method='provable'`"),
        (Settings("lqg", method="disprovable"), "`method='provable'`"),
        (Settings("lqg", search="chain"), "linear or grid"),
        (Settings("hse", search="grid"), "Use `search='linear'`"),
        (
            Settings("psr", search="chain", variants=2),
            "`future` above 1. Use `search` linear or grid",
        ),
        (Settings("lock", variants=0), "`variants` must be"),
        (Settings("lock", search="grid", optimism=2.0), "`optimism` has no effect"),
    ],
)
def test_a_misfit_says_what_fits(settings, words):
    with pytest.raises(InputError, match=words):
        prepare(settings)


@pytest.mark.parametrize("output", ["best", "mixture"])
@pytest.mark.parametrize("task", ["lqg:horizon=2", "hse:horizon=2"])
def test_saved_policies_are_evaluated(task, output, tmp_path, capsys):
    env = jaxpoac.load(task)
    learner = jaxpoac.provable(env, steps=5000, rounds=3, output=output)
    policy = learner.result(learner.init(jax.random.key(0))).policy
    jaxpoac.save_policy(policy, tmp_path / "policy.npz")
    assert main(["evaluate", task, str(tmp_path / "policy.npz"), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    if task.startswith("lqg"):
        assert facts["value"] == pytest.approx(exact.value(env, policy))
        assert facts["standard_error"] is None
    else:
        again = exact.simulated_value(env, policy, seed=1).value
        assert 0 < abs(facts["value"] - again) < 6 * facts["standard_error"]


def test_an_unmeasured_policy_still_gets_a_value():
    experiment = prepare(Settings("hse:horizon=2", steps=5000, rounds=2))
    result = Learner.result(experiment.learner, experiment.learner.init(jax.random.key(0)))
    facts = outcome(
        experiment, 0, result.policy, unmeasured_outcome(result), reference_values(experiment)
    )
    assert np.isnan(facts["estimate"]) and 0 < facts["value"] < facts["reference_value"]


def test_an_lqg_survives_its_file(tmp_path):
    model = jaxpoac.load("lqg")
    jaxpoac.save_model(model, tmp_path / "lqg.npz")
    assert exact.optimal_value(jaxpoac.load(tmp_path / "lqg.npz")) == exact.optimal_value(model)


def test_inspect_shows_a_psrs_core_tests(capsys):
    assert main(["inspect", "psr", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["dimension"], len(facts["core_tests"]), facts["suggested_future"]) == (3, 3, 2)


def test_gymnax_parameters_are_an_axis_of_one_compilation():
    pytest.importorskip("gymnax")
    sweep = {"env": "gymnax:CartPole-v1", "horizon": 5, "seeds": 1, "task": {"gravity": [5.0, 9.8]}}
    preview = preview_sweep(sweep)
    assert (preview["runs"], preview["compilations"]) == (2, 1)

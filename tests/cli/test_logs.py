"""`fit`, `learn` and `evaluate` on logs."""

import dataclasses

import numpy as np
import pandas
import pytest

import jaxpoac
from benchmarks import log_cases as cases
from jaxpoac import exact
from jaxpoac.exact.point_based import point_based_policy
from jaxpoac.logs.planning import planned_in_a_model
from jaxpoac.policies.graphs import GraphPolicy

pytestmark = pytest.mark.usefixtures("quick_compilation")
TIGER = jaxpoac.load("tiger", horizon=32)
ACTIONS, SOUNDS = ("z listen", "=open(left)", "b: right #1"), ("left", "1")
NAMED = dataclasses.replace(TIGER, names=jaxpoac.Names(None, ACTIONS, SOUNDS))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = cases.logged(TIGER, np.full((2, 3), 1 / 3), 320, 0)
    frame = frame.assign(action=np.array(ACTIONS)[frame.action])
    frame.assign(observation=np.array(SOUNDS)[frame.observation]).to_csv("log.csv", index=False)
    jaxpoac.save_model(dataclasses.replace(NAMED, horizon=None), "tiger.npz")


def test_fit_writes_a_model_that_the_other_commands_read_with_its_labels(ask, say):
    found = ask("fit", "log.csv", "--out", "fitted.POMDP", "--discount", 0.95)
    assert (found["states"], found["horizon"], found["logger_saw_state"]) == (2, None, False)
    assert sorted(jaxpoac.load("fitted.POMDP").names.actions) == sorted(ACTIONS)
    # Its labels have another order than the true model's.
    lower = ask("solve", "fitted.POMDP", "--precision", 0.1, "--out", "belief.npz")["lower"]
    earned = ask("evaluate", "tiger.npz", "belief.npz", "--episodes", 2048)["value"]
    assert abs(lower - 19.37) < 6 and abs(earned - 19.37) < 2
    assert say("fit", "log.csv", "--out", "fitted.POMDP")[0] == 2


def test_learn_plans_and_values_its_policy_on_other_episodes(ask, say):
    found = ask("learn", "log.csv", "--out", "run", "--discount", 0.95, "--horizon", 32)
    earned = ask("evaluate", "tiger.npz", "run")["value"]
    assert earned > exact.optimal_value(TIGER).value - 1
    assert found["interval"][0] < earned < found["interval"][1]
    assert (found["planning_episodes"], found["value_episodes"]) == (224, 96)
    assert "holds a policy from a log" in say("learn", "log.csv", "--out", "run")[2]


def test_the_pessimistic_choice_is_not_the_candidate_that_promises_most(ask, say, tmp_path):
    (tmp_path / "models").mkdir()
    sure = np.where(TIGER.emission == 0.5, 0.5, TIGER.emission.round() * 0.98 + 0.01)
    for name, emission in ("sure", sure), ("true", TIGER.emission):
        jaxpoac.save_model(dataclasses.replace(NAMED, emission=emission), f"models/{name}.npz")
    flags = "--candidates", "models", "--discount", 0.95, "--horizon", 32
    found = ask("learn", "log.csv", "--out", "run", *flags)
    earned = ask("evaluate", "tiger.npz", "run")["value"]
    assert earned == pytest.approx(exact.best_memory_policy(TIGER, 1).value, abs=0.1)
    assert found["pessimistic_value"] <= earned + 1e-3 and 0 < found["survivors"] < found["pairs"]
    (tmp_path / "models" / "true.npz").unlink()
    jaxpoac.save_model(
        dataclasses.replace(NAMED, reward=TIGER.reward + 9), "models/sure.npz", overwrite=True
    )
    assert "rules out every pair" in say("learn", "log.csv", *flags)[2]


def test_real_observations_give_a_policy_that_reads_them(ask):
    model = cases.random_model(0, horizon=16)
    frame = cases.with_vectors(cases.logged(model, np.full((4, 3), 1 / 3), 1000, 0), 0)
    frame.to_parquet("log.parquet")
    found = ask(
        "learn", "log.parquet", "--out", "run", "--columns", "observation=x0+x1+x2+x3+x4+x5"
    )
    env = cases.vector_env(model)
    earned = exact.simulated_value(env, jaxpoac.load_policy("run/policy.npz", env)).value
    assert found["interval"][0] < earned < found["interval"][1]
    assert earned > exact.value(model, cases.good_policy(model)) > exact.uniform_value(model)


def test_a_plan_reads_few_vectors_as_they_are_and_shuns_an_action_that_was_never_logged():
    rng, lengths = np.random.default_rng(0), np.random.default_rng(1).geometric(0.3, 300)
    cue, action = rng.integers(2, size=(2, lengths.sum()))
    frame = pandas.DataFrame(
        {"a": cue, "b": 1 - cue, "action": 2 * action, "reward": 1 + (cue == action)}
    )
    frame["episode"] = np.repeat(np.arange(300), lengths)
    log = jaxpoac.load_log(frame, columns="observation=a+b")
    policy = planned_in_a_model(log, 20, 1.0, 0).policy
    assert policy.act(None, 0, policy.first(np.eye(2))).tolist() == [2, 0]
    assert 1 not in policy.inner.node_actions


def test_a_graph_follows_a_model_that_lists_its_names_otherwise():
    listener = GraphPolicy(np.array([2]), np.zeros((1, 2), int), np.zeros(2, int), 3, None)
    jaxpoac.save_policy(
        listener, "a.npz", names=jaxpoac.Names(None, ("Open-left", "OPEN-RIGHT", "Listen"))
    )
    assert jaxpoac.load_policy("a.npz", TIGER).node_actions.tolist() == [0]
    jaxpoac.save_policy(listener, "b.npz", names=jaxpoac.Names(None, ("left", "right", "listen")))
    with pytest.raises(jaxpoac.InputError, match="lists the actions"):
        jaxpoac.load_policy("b.npz", TIGER)


@pytest.mark.parametrize("endless", [False, True])
def test_a_policy_from_a_log_plays_where_there_are_more_observations(endless):
    policy = exact.solve(TIGER, precision=5).policy if endless else point_based_policy(TIGER, 0)
    emission = np.pad(TIGER.emission, ((0, 0), (0, 0), (0, 1)))[..., [0, 2, 1]]
    names = jaxpoac.Names(None, ACTIONS, (SOUNDS[0], "roar", SOUNDS[1]))
    wider = dataclasses.replace(TIGER, emission=emission, names=names)
    jaxpoac.save_policy(policy, "logged.npz", names=NAMED.names, from_log=True)
    found = exact.simulated_value(wider, jaxpoac.load_policy("logged.npz", wider), episodes=2048)
    assert found.value == pytest.approx(exact.optimal_value(TIGER).value, abs=2.5)


def test_evaluate_says_what_each_estimator_found(ask, say):
    found = ask("evaluate", "log.csv", "uniform", "--estimator", "importance", "--horizon", 1)
    assert found["interval"][0] < -91 / 3 < found["interval"][1] and found["discount"] == 1
    ask("solve", "tiger.npz", "--horizon", 32, "--out", "graph.npz")
    status, out, _ = say("evaluate", "log.csv", "graph.npz", "--estimator", "importance")
    assert status == 0 and "No answer. The effective sample" in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("learn log.csv --steps 5k", "--steps has no effect with a log"),
        ("learn log.csv --memory 1", "without --candidates"),
        ("learn tiger --discount 0.5", "--discount has no effect without a log"),
        ("evaluate log.csv uniform --horizon none", "--discount below 1"),
        ("evaluate log.csv uniform --estimator link", "Did you mean 'links'"),
        ("evaluate absent.csv uniform", "absent.csv: No such file"),
        ("fit tiger.npz --out model.npz", "holds no episodes"),
        ("fit log.csv --out model.npz --states 0", "--states must be"),
        ("fit log.csv --out model.npz --columns action=choice", "No column is called 'choice'"),
    ],
)
def test_refusals(say, words, message):
    status, out, err = say(*words.split())
    assert status == 2 and message in err and not out


@pytest.mark.parametrize("seed", range(3))
def test_the_point_based_plan_nears_the_optimum(seed):
    model = cases.random_model(seed, horizon=4)
    best = exact.optimal_value(model).value
    assert best - 0.01 < exact.value(model, point_based_policy(model, 0)) <= best + 1e-9

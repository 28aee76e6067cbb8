import json
import re

import jax
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from jaxpoac.learn.streams.schedule import STEPS, divide_streams
from jaxpoac.learn.streams.scores import Scores
from jaxpoac.policies.heads import Gaussian

from jaxpoac import InputError
from jaxpoac.cli.main import main
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.memory.traces import Traces
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare


@given(st.integers(1, 10**5), st.integers(1, 2**31 - 1), st.sampled_from([0, 0.9, 1]))
def test_a_budget_is_kept_and_a_refusal_names_one_that_does(horizon, steps, discount):
    try:
        budget = divide_streams(steps, None, horizon, discount)
    except InputError as error:
        steps = int(re.search(r"to ([\d,]+) or more", str(error))[1].replace(",", ""))
        budget = divide_streams(steps, None, horizon, discount)
    race = 2 * budget.racers * budget.race_rounds
    assert STEPS * (budget.batch * budget.learning_rounds + race) <= steps
    assert budget.race_rounds * STEPS >= budget.reach


@given(st.integers(0, 99))
def test_joined_scores_are_those_of_all_the_returns(seed):
    rng = np.random.default_rng(seed)
    returns, counted = np.float32(1e3 + rng.normal(size=(2, 5, 4))), rng.random((2, 1, 5, 4)) < 0.6
    scores = Scores.of(returns[0], counted[0]).joined(Scores.of(returns[1], counted[1]))
    kept = np.float64(returns[counted[:, 0]])
    assert scores.mean[0] == pytest.approx(kept.mean())
    assert scores.standard_error[0] == pytest.approx(scipy.stats.sem(kept), rel=1e-3)


@pytest.mark.parametrize(("lead", "winner"), [(2.7, 1), (2.9, 2)])
def test_the_favourite_loses_only_to_a_clear_lead(lead, winner):
    assert Scores(np.full(3, 2.0), np.array([1, 0, lead]), np.full(3, 2.0)).winner(1) == winner


def test_traces_summarise_an_episode():
    traces = Traces(Box((1,)), Discrete(2))
    carry = traces.first(np.array([3.0]))
    for action, seen in [(1, -2.0), (0, 0.0)]:
        carry = traces.advance(carry, action, np.array([seen]))
    assert carry.event.tolist() == [0, 1, 0, 0, 0] and carry.latch.tolist() == [-2, 1, 1, 0, -2]
    assert carry.total.tolist() == [1, 1, 1, 0, -2]
    np.testing.assert_allclose(carry.recency, [-1.9, 1, 0.95, 0, -1.9])
    assert carry.recent[:7].tolist() == [-2, 0, 1, 3, 0, 0, 0]
    assert (carry.first, carry.change, carry.time) == (3, 2, 2)


def test_a_clipped_action_has_the_chance_of_its_tail():
    head, outputs = (
        Gaussian(Box((1,), (0.0,), (4.0,))),
        np.tile(np.float32([0.5, 0.5]), (20_000, 1)),
    )
    drawn = head.act(jax.random.key(0), outputs, None, np.zeros(len(outputs), bool))
    chances = np.exp(head.likelihood(outputs[:2], None, np.float32([[0], [4]])).log_chance)
    np.testing.assert_allclose(chances, scipy.stats.norm.cdf([-1.5, -0.5]), rtol=1e-5)
    np.testing.assert_allclose([(drawn == 0).mean(), (drawn == 4).mean()], chances, atol=0.01)


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        (Settings("lock:horizon=20"), "provable"),
        (Settings("rich-lock"), "provable"),
        (Settings("rocksample"), "actor-critic"),
        (Settings("rich-lock:horizon=200"), "actor-critic"),
        (Settings("rich-lock:horizon=200", method="provable"), "provable"),
    ],
)
def test_the_commands_choose_a_method(settings, method):
    assert prepare(settings).settings.method == method


@pytest.mark.usefixtures("quick_compilation")
def test_a_run_is_saved_reused_and_evaluated(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    task, out = "t-maze:length=1", str(tmp_path / "run")
    learn = [
        "learn",
        task,
        "--method",
        "actor-critic",
        "--steps",
        "8k",
        "--batch",
        "8",
        "--out",
        out,
    ]
    for words in (learn, learn, ["evaluate", task, out]):
        assert main([*words, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["value"] == 1

import dataclasses
import json

import numpy as np
import pytest

import jaxpoac
from jaxpoac.cli import inspect
from jaxpoac.envs.tasks.vectors import lqg
from jaxpoac.models.lqg import make_lqg


@pytest.fixture
def loaded(monkeypatch):
    """Make the command see this environment, whatever ENV says."""
    return lambda env: monkeypatch.setattr(inspect, "load", lambda *_, **__: env)


def test_tiger_gets_values_links_ranks_and_advice(ask, say):
    facts = ask("inspect", "tiger")
    values = [entry["value"] for entry in facts["memory_values"]]
    assert values[1] == pytest.approx(5.3578, abs=1e-4) and values == sorted(values)
    assert values[-1] <= facts["optimal_value"] == pytest.approx(6.693368)
    assert [link["future"] for link in facts["links"]] == [2, 1]
    assert [rank["bound"] for rank in facts["bilinear_ranks"]] == [6, 12]
    assert (facts["decodable"], facts["sigma_1"]) == (False, 0)
    assert "--memory 1 --future 1" in say("inspect", "tiger")[1]


@pytest.mark.parametrize(
    ("task", "memory"), [("lock", 0), ("cued-lock", 1), ("t-maze:length=2", 2)]
)
def test_the_advice_is_the_memory_that_a_task_was_built_to_need(ask, task, memory):
    facts = ask("inspect", task)
    assert (facts["suggested_memory"], facts["suggested_future"]) == (memory, 1)


def test_a_file_without_a_horizon_says_which_one_it_assumed(ask, say, shared):
    path = shared / "pomdp/real/loadunload.POMDP"
    facts = ask("inspect", path)
    assert (facts["horizon"], facts["diagnostic_horizon"]) == (None, 10)
    assert facts["suggested_future"] is None
    out = say("inspect", path)[1]
    assert "over 10 steps (see --horizon)" in out and "no link was found" in out


def test_a_large_file_skips_what_would_be_slow(say, shared):
    status, out, _ = say("inspect", shared / "pomdp/real/rocksample-5-4.POMDP", "--horizon", 10_000)
    assert status == 0 and out.count("too slow") >= 6 and "rank" in out


def test_the_optimum_is_the_published_one(ask, shared):
    expected = json.loads((shared / "pomdp/real/expected.json").read_bytes())
    for name in ("1d.POMDP", "paint.POMDP", "parr95.POMDP"):
        facts = ask("inspect", shared / "pomdp/real" / name, "--horizon", 3)
        assert facts["optimal_value"] == pytest.approx(expected[name]["optimal"]["3"])


def test_one_step_and_no_choice_are_no_trouble(ask, loaded):
    loaded(jaxpoac.make_tabular(np.ones((1, 1, 1)), [[1]], [[0]], [1], horizon=1))
    facts = ask("inspect", "any")
    assert (facts["suggested_memory"], facts["decodable_memory"], facts["belief_errors"]) == (
        0,
        0,
        [],
    )


def test_an_lqg_gets_a_short_form(ask, say, loaded):
    loaded(lqg(observations=1))
    facts = ask("inspect", "any")
    assert [facts[key] for key in ("states", "actions", "observations")] == [2, [2], [1]]
    assert facts["spectral_radius"] == pytest.approx(1.1)
    assert "--memory 1 --future 2" in say("inspect", "any")[1]
    loaded(dataclasses.replace(lqg(), horizon=None))
    assert ask("inspect", "any")["diagnostic_horizon"] == 10
    loaded(make_lqg(np.eye(2), np.eye(2), [[1, 0]], 1, 1, 1, 1, horizon=3))
    assert "never shows" in say("inspect", "any")[1]


def test_any_other_environment_gets_its_sizes(ask, loaded):
    loaded(
        jaxpoac.make_env(
            lambda key: (0, np.zeros((2, 3), np.float32)),
            lambda key, state, action: (state, np.zeros((2, 3), np.float32), 0.0),
            horizon=4,
            actions=5,
            observations=(2, 3),
        )
    )
    facts = ask("inspect", "any")
    assert [facts[key] for key in ("states", "actions", "observations")] == [None, 5, [2, 3]]

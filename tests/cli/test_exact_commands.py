import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

from jaxpoac.envs.tasks.table import TASKS
from jaxpoac.formats.loading import load
from jaxpoac.formats.models.files import save_model
from jaxpoac.models.tabular import Names

GREENHOUSE = Path(__file__).parents[1] / "fixtures" / "greenhouse.POMDP"


def test_envs_lists_each_task_with_its_options(say, ask):
    assert list(ask("envs")) == list(TASKS)
    assert "horizon=10, noise=0.1" in say("envs")[1]


def test_solve_gives_tigers_known_values(ask):
    facts = ask("solve", "tiger", "--horizon", 3)
    assert facts["optimal_value"] == pytest.approx(2.3098)
    assert facts["uniform_value"] == pytest.approx(-91 / 3 * (1 + 0.95 + 0.95**2))
    blind = ask("solve", "tiger", "--horizon", 3, "--memory", 0)
    assert (blind["memory_value"], blind["certified"]) == (pytest.approx(-2.8525), True)
    assert "optimal_value" not in blind


def test_solve_shows_a_small_policy_by_name(say):
    out = say("solve", "tiger", "--horizon", 3, "--memory", 1)[1]
    assert re.search(r"\(start\) listen hear-left +listen \(1\)", out)
    assert re.search(r"hear-left listen hear-left +open-right \(2\)", out)
    assert re.search(r"cue-south east corridor +east", say("solve", "t-maze", "--memory", 2)[1])


def test_a_file_without_a_horizon_is_inspected_over_ten_steps(ask):
    facts = ask("inspect", GREENHOUSE)
    assert [facts[key] for key in ("states", "actions", "observations")] == [2, 2, 2]
    assert (facts["discount"], facts["names"]["actions"]) == (0.9, ["wait", "water"])
    assert (facts["horizon"], facts["diagnostic_horizon"]) == (None, 10)


def test_inspect_diagnoses_emissions_and_links(ask):
    lock, tiger = ask("inspect", "lock:noise=0.3"), ask("inspect", "tiger")
    assert (lock["emission_rank"], lock["smallest_singular_value"]) == (2, pytest.approx(0.4))
    assert (tiger["emission_rank"], tiger["smallest_singular_value"]) == (1, 0)
    assert [link["exists"] for link in lock["links"]] == [True, True]
    assert [link["exists"] for link in tiger["links"]] == [False, True]


def test_names_and_paths_stay_text(say, tmp_path):
    model = dataclasses.replace(load("tiger"), names=Names(("[bold]:cat:", "\x1b[2J")))
    save_model(model, tmp_path / "[red]{x}.npz")
    out = say("inspect", tmp_path / "[red]{x}.npz")[1]
    assert "[red]{x}.npz" in out and r"[bold]:cat: \x1b[2J" in out


def test_evaluate_takes_the_policys_horizon_unless_told_another(say, ask, tmp_path):
    path = tmp_path / "first-action.npz"
    np.savez(path, probs=np.broadcast_to([1, 0, 0], (2, 2, 3)))
    assert ask("evaluate", "tiger", path)["value"] == pytest.approx(-1.95)
    status, _, err = say("evaluate", "tiger:horizon=5", path)
    assert status == 2 and "Pass --horizon 2" in err
    np.savez(path, probs=np.broadcast_to([1, 0], (2, 2, 2)))
    assert ask("evaluate", GREENHOUSE, path)["value"] == pytest.approx(1.5 + 0.9 * 1.5 * 0.7)

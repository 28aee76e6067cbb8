import csv
from pathlib import Path

import pytest

PATROL = Path(__file__).parents[1] / "fixtures" / "patrol.pomdpx"
pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_solve_saves_a_policy_that_evaluate_finds_worth_its_bound(ask, say, tmp_path):
    solved = ask("solve", PATROL, "--seconds", 60, "--out", policy := tmp_path / "p.policy")
    assert solved["uniform_value"] < solved["lower"] <= solved["upper"] <= solved["lower"] + 1e-3
    found = ask("evaluate", PATROL, policy)
    assert found["horizon"] is None and found["uniform_value"] == solved["uniform_value"]
    assert found["value"] == pytest.approx(solved["lower"], abs=4 * found["standard_error"])
    assert say("solve", PATROL, "--out", policy)[0] == 2


def test_a_stationary_window_policy_is_evaluated_exactly(ask, tmp_path):
    solved = ask("solve", PATROL, "--memory", 0, "--out", policy := tmp_path / "p.npz")
    found = ask("evaluate", PATROL, policy)
    assert found["standard_error"] is None
    assert found["value"] == pytest.approx(solved["memory_value"])
    long = ask("evaluate", PATROL, policy, "--horizon", 200)
    assert long["value"] == pytest.approx(found["value"])


def test_learn_and_sweep_take_the_actor_critic_and_the_solvers_bounds(ask, tmp_path):
    learned = ask("learn", PATROL, "--steps", "50k", "--out", tmp_path / "run")
    assert learned["settings"]["method"] == "actor-critic" and learned["status"] == "ok"
    assert learned["reference_value"] == learned["lower"] <= learned["upper"]
    assert learned["uniform_value"] + 3 < learned["value"] < learned["upper"] + 0.5
    assert ask("learn", PATROL, "--steps", "50k", "--out", tmp_path / "run") == learned

    (sweep := tmp_path / "s.toml").write_text(f"env = '{PATROL}'\nseeds = 1\nsteps = 50000")
    assert ask("sweep", sweep, "--out", tmp_path / "sweep")["statuses"] == {"ok": 1}
    with open(tmp_path / "sweep" / "results.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert float(row["reference_value"]) == pytest.approx(learned["lower"], abs=1e-3)
    assert float(row["value"]) == pytest.approx(learned["value"], abs=1)


@pytest.mark.parametrize("command", ["solve", "learn"])
def test_a_discount_of_one_needs_a_horizon(say, tmp_path, command):
    (path := tmp_path / "m.pomdpx").write_text(PATROL.read_text().replace(">0.9<", ">1<"))
    status, _, error = say(command, path)
    assert status == 2 and "--horizon" in error

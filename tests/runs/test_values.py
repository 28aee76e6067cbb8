"""The value that the commands report for a returned policy."""

import json

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.cli.main import main
from jaxpoac.runs.values import counted_value, precise_value
from jaxpoac.sweep import load_sweep, run_sweep

pytestmark = pytest.mark.usefixtures("quick_compilation")
NOISY = """
import jax, jaxpoac

def make():
    step = lambda key, state, action: (state, 0, action + jax.random.normal(key))
    return jaxpoac.make_env(lambda key: (0, 0), step, horizon=1, actions=2, observations=1)
"""


def lottery(deviation, chance=0.0, prize=0.0):
    """One step that pays 1, some normal noise, and rarely a prize."""

    def step(rules, key, state, action):
        first, second = jax.random.split(key)
        rare = rules[2] * jax.random.bernoulli(second, rules[1])
        return state, 0, 1 + rules[0] * jax.random.normal(first) + rare

    bound = jax.tree_util.Partial(step, np.float32([deviation, chance, prize]))
    return jaxpoac.make_env(begin, bound, horizon=1, actions=2, observations=1)


def begin(key):
    return 0, 0


@pytest.mark.parametrize("deviation", [0.1, 1, 3])
def test_it_plays_until_the_error_is_a_hundredth_of_the_lead_and_no_longer(deviation):
    found = precise_value(lottery(deviation), None, 0, 1000, 0.0, 0.0, 0)
    assert found.standard_error <= 0.01 * found.value
    assert found.standard_error == pytest.approx(deviation / found.episodes**0.5, rel=0.1)
    assert abs(found.value - 1) < 4 * found.standard_error
    assert found.episodes <= 1.1 * (100 * deviation) ** 2 + 1024


@pytest.mark.parametrize(("budget", "steps"), [(1000, 2**19), (2**20, 2**20)])
def test_with_no_lead_it_stops_at_the_cap(budget, steps):
    assert precise_value(lottery(1), None, 0, budget, 1.0, 0.0, 0).steps == steps


def test_it_looks_for_a_penalty_that_training_met():
    env = lottery(0, chance=5e-5, prize=-2e5)
    assert precise_value(env, None, 1, 1000, 0.0, 0.0, 0).value == 1
    found = precise_value(env, None, 1, 1000, 0.0, 2e5, 0)
    assert abs(found.value + 9) < 3 * found.standard_error < 8


def test_runs_do_not_share_their_episodes():
    first, second = (counted_value(lottery(1), None, seed, 3000) for seed in (0, 1))
    assert first.episodes == second.episodes == 3000 and first.value != second.value


@pytest.fixture
def noisy(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "200")
    (tmp_path / "noisy.py").write_text(NOISY)
    return f"python:{tmp_path}/noisy.py:make"


def test_learn_and_evaluate_play_the_episodes_asked_for(noisy, tmp_path, capsys):
    def ask(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    learn = "learn", noisy, "--method", "ucbvi", "--steps", 2000, "--out", tmp_path / "run"
    bare = ask(*learn, "--episodes", 0)
    assert (bare["value"], bare["uniform_value"]) == (bare["estimate"], None)
    assert bare["value_episodes"] == 0 and bare["standard_error"] > 0.03

    for words in (learn, ("evaluate", noisy, tmp_path / "run")):
        found = ask(*words, "--episodes", 400)
        assert found["value_episodes"] == 400 and abs(found["value"] - 1) < 0.2
        assert found["standard_error"] == pytest.approx(0.05, rel=0.15)
    assert ask("evaluate", noisy, tmp_path / "run", "--episodes", 0)["value"] is None
    assert main([*map(str, learn)]) == 0 and "standard error 0." in capsys.readouterr().out
    assert main([*map(str, learn), "--episodes", "1"]) == 2


def test_a_sweep_measures_each_run_and_its_episodes_rename_none(noisy, tmp_path):
    sweep, out = {"env": noisy, "method": "ucbvi", "steps": 2000, "seeds": 2}, tmp_path / "out"
    run_sweep(sweep, out)
    assert run_sweep(sweep | {"seeds": 3, "episodes": 50}, out).reused == 2
    *precise, rough = load_sweep(out).rows
    assert rough["value_episodes"] == 50
    for row in precise:
        assert row["standard_error"] <= 0.01 * (row["value"] - row["uniform_value"])
        assert abs(row["value"] - 1) < 4 * row["standard_error"]


def test_a_fault_that_only_measuring_meets_ends_that_run_and_not_the_sweep(noisy, tmp_path):
    faulty = NOISY.replace("action + ", "action / (jax.random.uniform(key) > 2e-5) + ")
    (tmp_path / "noisy.py").write_text(faulty)
    sweep = {"env": noisy, "method": "ucbvi", "steps": 2000, "seeds": 2, "episodes": 500_000}
    assert run_sweep(sweep, tmp_path / "out").statuses == {"nonfinite-reward": 2}
    assert all(np.isfinite(row["estimate"]) for row in load_sweep(tmp_path / "out").rows)

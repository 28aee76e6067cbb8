"""Files that a release wrote. Every later version must open them, so they are never rewritten."""

import csv
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxpoac import exact, from_gymnasium, from_gymnax, load, load_policy
from jaxpoac.cli.main import main
from jaxpoac.sweep import load_sweep, run_sweep, write_report

pytestmark = pytest.mark.usefixtures("quick_compilation")
STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
LOCK = "lock:horizon=3,noise=0.3"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.mark.parametrize("name", ["tiger.POMDP", "tiger.npz"])
def test_a_model_with_its_table_and_mixture(name):
    tiger = load(STORED / name)
    assert (tiger.horizon, tiger.names.actions[0]) == (3, "listen")
    # Listen twice, then open a door only if both sounds agree.
    last = 10 * 0.85**2 - 100 * 0.15**2 - 2 * 0.85 * 0.15
    table, mixture = (load_policy(STORED / file, tiger) for file in ("table.npz", "mixture.npz"))
    assert exact.value(tiger, table) == pytest.approx(-1.95 + 0.95**2 * last)
    assert exact.value(tiger, mixture) == pytest.approx(-31.570903)


def test_an_lqg_with_its_optimal_gains():
    plant = load(STORED / "lqg.npz")
    found = exact.value(plant, load_policy(STORED / "linear.npz", plant))
    assert found == pytest.approx(exact.optimal_value(plant).value, rel=1e-6)


def test_an_actor_acts_as_it_did():
    actor, windows = load_policy(STORED / "actor.npz"), np.eye(8, dtype=np.float32)
    actions = [actor.act(jax.random.key(0), step, windows).tolist() for step in (0, 1)]
    assert actions == [[2, 0, 0, 0, 2, 0, 1, 0], [0, 1, 2, 1, 2, 0, 1, 0]]


def test_a_run_is_shown_again_and_evaluated(copy, capsys):
    stored = json.loads((STORED / "run" / "run.json").read_text())["summary"]
    assert main(["learn", LOCK, "--steps", "3k", "--out", str(copy / "run"), "--json"]) == 0
    assert stored.items() <= json.loads(capsys.readouterr().out).items()
    assert main(["evaluate", LOCK, str(copy / "run"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["value"] == pytest.approx(1)


def test_a_sweep_is_read_and_reported(copy):
    _, rows, curves = load_sweep(copy / "sweep")
    with (STORED / "sweep" / "results.csv").open(newline="") as file:
        written = list(csv.DictReader(file))
    assert len(rows) == len(written) == 2
    for row, line in zip(rows, written, strict=True):
        del line["format_version"]
        assert {key: str(row[key]) for key in line} == line
        assert curves[row["run"]]["env_steps"].tolist() == [*range(96, 2977, 96)]
        policy = load_policy(copy / "sweep" / "policies" / f"{row['run']}.npz")
        assert exact.value(load(LOCK), policy) == pytest.approx(row["value"])
    pytest.importorskip("matplotlib")
    write_report(copy / "sweep")
    assert "optimism" in (copy / "sweep" / "report" / "index.html").read_text()


def test_an_interrupted_sweep_goes_on_from_its_checkpoint(copy, caplog):
    assert run_sweep(copy / "sweep.toml", copy / "sweep") == (2, 2, 2, {"ok": 4})
    assert [row["value"] for row in load_sweep(copy / "sweep").rows] == pytest.approx([1] * 4)
    with (copy / "sweep" / "results.csv").open(newline="") as file:
        versions = [row["algorithm_version"] for row in csv.DictReader(file)]
    assert sorted(versions) == ["1", "1", "1+4", "1+4"]
    assert "4 of this sweep's runs were made or begun by another version" in caplog.text
    pytest.importorskip("matplotlib")
    write_report(copy / "sweep")
    assert "mix versions 1, 1+4" in (copy / "sweep" / "report" / "index.html").read_text()


@pytest.mark.parametrize("name", ["frozen-lake", "gymnax-counted", "gymnax-deep-sea"])
def test_a_policy_for_episodes_that_end_earns_what_it_did(name):
    if name == "frozen-lake":
        lake = pytest.importorskip("gymnasium").make("FrozenLake-v1", is_slippery=False)
        policy = load_policy(STORED / f"{name}.npz", from_gymnasium(lake, horizon=6))
        carry = policy.memory.first(lake.reset(seed=0)[0])
        for step in range(6):
            action = policy.act(jax.random.key(0), step, carry)
            observation, reward, *_ = lake.step(int(action))
            carry = policy.memory.advance(carry, action, observation)
        assert reward == 1
        return
    pytest.importorskip("gymnax")
    counted = name == "gymnax-counted"
    env = from_gymnax(cash_out(), horizon=5) if counted else load("gymnax:DeepSea-bsuite:size=2")
    found = exact.simulated_value(env, load_policy(STORED / f"{name}.npz", env), episodes=8)
    assert found.value == pytest.approx(0.6 if counted else 0.99)


def cash_out():
    from gymnax.environments import environment, spaces

    class CashOut(environment.Environment):
        def reset_env(self, key, params):
            return np.int32(0), environment.EnvState(np.int32(0))

        def step_env(self, key, state, action, params):
            time = state.time + 1
            reward = jax.numpy.where(action == 1, 0.6, time == 5)
            return np.int32(0), environment.EnvState(time), reward, (action == 1) | (time == 5), {}

        def action_space(self, params=None):
            return spaces.Discrete(2)

        observation_space = action_space

    return CashOut()

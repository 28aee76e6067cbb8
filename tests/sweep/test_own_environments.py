"""`python:` and `gymnasium:` environments in the commands."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.identity import identity
from jaxpoac.runs.methods import prepare
from jaxpoac.sweep import load_sweep, run_sweep
from jaxpoac.sweep.spec import read_spec, settings_of

pytest.importorskip("gymnasium")
pytestmark = pytest.mark.usefixtures("quick_compilation")

CODE = """
import os, signal
import gymnasium, jax, jaxpoac

class Cue(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, prize=1, label=""):
        self.prize, self.label = prize, label

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        return self.cue, {}

    def step(self, action):
        paid = self.prize * (action == self.cue)
        return self.reset()[0], paid, False, False, {}

def _reset(key):
    return (jax.random.randint(key, (), 0, 2),) * 2

def _step(key, cue, action):
    return *_reset(key), 1.0 * (action == cue)

def pure():
    print("a user's own print")
    return jaxpoac.make_env(_reset, _step, horizon=2, actions=2, observations=2)

def sea(size=3):
    import gymnax
    return gymnax.make("DeepSea-bsuite", size=size)

def broken():
    return 1 / 0

def nothing():
    pass

def log(record):
    print("logged", sorted(record))

def die(record):
    if record["round"] == 3 and record["settings"]["env"].startswith(os.environ["VICTIM"]):
        os.kill(os.getpid(), signal.SIGKILL)
"""
LAKE = "gymnasium:FrozenLake-v1:is_slippery=true,map_name=4x4"
SMALL = {"method": "ucbvi", "horizon": 3, "batch": 32, "rounds": 6}
FLAGS = [word for key, value in SMALL.items() for word in (f"--{key}", value)]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (path := tmp_path / "mine.py").write_text(CODE)
    return path


def test_learn_evaluate_and_profile_take_a_gymnasium_environment(say, mine, tmp_path):
    env, out = f"python:{mine}:Cue:prize=2", tmp_path / "out"
    status, text, err = say(
        "learn", env, *FLAGS, "--out", out, "--json", "--callback", f"{mine}:log"
    )
    facts = json.loads(text)
    assert (status, facts["value"], facts["env_steps"]) == (0, 6, 3 * 32 * 6)
    assert facts["uniform_value"] == pytest.approx(3, abs=0.2)
    assert err.count("logged") == 6 and "'seed'" in err and "survivors" not in err
    assert "Reused" in say("learn", env, *FLAGS, "--out", out)[1]

    facts = json.loads(say("evaluate", env, out, "--json")[1])
    assert (facts["value"], facts["standard_error"], facts["horizon"]) == (6, 0, 3)

    facts = json.loads(say("profile", env, *FLAGS, "--scale", "runs=2", "--json")[1])
    assert [*facts["phase_seconds"]] == ["environment", "acting", "update"]
    assert facts["env_steps"] == 3 * 32 * 6 and min(facts["phase_seconds"].values()) > 0
    assert facts["env_steps_per_second"] > 0
    assert facts["scaling"][0]["steps_per_second"] > 0


def test_a_killed_sweep_resumes_to_the_same_results_and_draws_its_report(say, mine, tmp_path):
    pytest.importorskip("matplotlib")
    settings = SMALL | {"env": ["python:mine.py:pure", LAKE]}
    file = tmp_path / "sweep.toml"
    file.write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()))
    words = ["sweep", file, "--out", tmp_path / "cut", "--checkpoint-seconds", "0"]
    own = {"VICTIM": "gymnasium", "PYTHONPATH": str(Path(__file__).parents[2])}
    own |= {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "JAX_NUM_CPU_DEVICES": "1"}
    command = [sys.executable, "-m", "jaxpoac", *words, "--callback", f"{mine}:die"]
    killed = subprocess.run(command, env=os.environ | own, capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr

    facts = json.loads(say(*words, "--json")[1])
    assert (facts["ran"], facts["reused"], facts["resumed"]) == (1, 1, 1)
    run_sweep(file, tmp_path / "whole", callback=(log := []).append)
    cut, whole = (load_sweep(tmp_path / name) for name in ("cut", "whole"))
    np.testing.assert_equal((cut.rows, cut.curves), (whole.rows, whole.curves))
    assert whole.rows[0]["uniform_value"] == pytest.approx(1.5, abs=0.02)
    for row in whole.rows:
        logged = [record["env_steps"] for record in log if record["run"] == row["run"]]
        assert logged == whole.curves[row["run"]]["env_steps"].tolist()
    assert say("report", tmp_path / "cut")[0] == 0
    assert (tmp_path / "cut" / "report" / "curves.png").exists()

    mine.write_text(CODE.replace("1.0 *", "2.0 *"))
    status, _, err = say(*words)
    assert status == 2 and "env was pure in a source file with digest" in err


def test_a_function_may_return_any_kind_of_environment(mine):
    assert jaxpoac.load(f"python:{mine}:pure").horizon == 2
    env = jaxpoac.load(f"python:{mine}:pure:horizon=9,discount=0.5", horizon=5)
    assert (env.horizon, env.discount) == (5, 0.5)
    assert jaxpoac.load("gymnasium:CartPole-v1:hide=1+3").observations == (2,)
    pytest.importorskip("gymnax")
    assert jaxpoac.load(f"python:{mine}:sea:hide=0").observations == (8,)
    assert jaxpoac.load(f"python:{mine}:sea:size=4").observations == (4, 4)


def test_options_keep_their_types_through_a_sweep(mine):
    sweep = {"env": f"python:{mine}:Cue:horizon=2", "task": {"label": "007", "prize": [2, 2.0]}}
    spec = read_spec(sweep)
    made = [jaxpoac.load(settings_of(point, 0, spec.folder).env).source() for point in spec.points]
    assert [repr((env.label, env.prize)) for env in made] == ["('007', 2)", "('007', 2.0)"]

    sweep = {"env": "gymnasium:FrozenLake-v1", "task": {"map_name": "8x8", "is_slippery": False}}
    lake = jaxpoac.load(settings_of(read_spec(sweep).points[0], 0, Path()).env)
    assert (lake.observations, lake.horizon) == (64, 100)
    assert len(lake.source().unwrapped.P[0][0]) == 1


def test_a_run_is_known_by_its_source_and_options_not_their_spelling(mine, tmp_path, monkeypatch):
    def known(env):
        return identity(prepare(Settings(env, horizon=3, method="ucbvi")))

    (tmp_path / "moved.py").write_text(CODE)
    first = known(f"python:{mine}:Cue:prize=2,label=a")
    assert first == known(f"python:{tmp_path}/moved.py:Cue: label=a, Prize=2, subprocesses=2")
    assert first != known(f"python:{mine}:Cue:prize=3,label=a")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gymnasium.registry", registry := {})
    monkeypatch.setattr("gymnasium.envs.registration.registry", registry)
    (module := tmp_path / "registers_cue.py").write_text(
        f"{CODE}\ngymnasium.register('Cue-v0', Cue)"
    )
    env = "gymnasium:registers_cue:Cue-v0:prize=4"
    assert jaxpoac.load(env, horizon=3).source().unwrapped.prize == 4
    first = known(env)
    module.write_text(CODE)
    assert first != known(env)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("python:FILE", "Expected MODULE:FUNCTION"),
        ("python:absent.py:make", "absent.py: No such file"),
        ("python:absent_module:make", "No module named 'absent_module'"),
        ("python:FILE:puer", "Did you mean 'pure'"),
        ("python:FILE:os", "must be a function"),
        ("python:FILE:broken", r"ZeroDivisionError \(at .*mine.py, line \d+\)"),
        ("python:FILE:nothing", "must return a jaxpoac environment"),
        ("python:FILE:Cue", "no time limit"),
        ("python:FILE:Cue:prise=2", "Did you mean 'prize'"),
        ("python:FILE:pure:subprocesses=2", "does not apply"),
        ("gymnasium:FrozenLak-v1", "Did you mean.*FrozenLake"),
        ("gymnasium:FrozenLake-v1:slippery=true", "Did you mean 'is_slippery'"),
        ("gymnasium:FrozenLake-v1:map_name=5x5", "KeyError.*5x5"),
    ],
)
def test_a_bad_source_is_refused_with_its_cause(mine, env, message):
    with pytest.raises(InputError, match=message):
        jaxpoac.load(env.replace("FILE", str(mine)))

import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.errors import InputError
from jaxpoac.formats.loading import load
from jaxpoac.runs.experiment import Settings
from jaxpoac.sweep.plan import make_plan
from jaxpoac.sweep.spec import read_spec, settings_of


@given(st.lists(st.integers(1, 4), min_size=3, max_size=3))
def test_the_points_are_every_choice_from_the_axes(sizes):
    axes = dict(zip(("memory", "rounds", "task.noise"), map(range, sizes), strict=True))
    points = read_spec({"env": "lock", **axes}).points
    assert len({tuple(point.values()) for point in points}) == len(points) == math.prod(sizes)


def test_a_file_reads_the_same_however_it_is_typed(tmp_path):
    path = tmp_path / "sweep.toml"
    text = (
        '\ufeffENV = "lock"\r\nSteps = ["50k", 6e4]\r\nseeds = "2"\r\n[Task]\r\nSeed = " Run"\r\n'
    )
    path.write_bytes(text.encode())
    clean = {"env": "lock", "steps": [50_000, 60_000], "seeds": 2, "task.seed": "run"}
    assert read_spec(path)[:2] == read_spec(clean)[:2]
    assert read_spec({"env": "lock", "seed": 7}).seeds == [7]


def test_tabs_accents_and_no_last_newline_change_nothing(tmp_path):
    folder = tmp_path / "expériences à part"
    folder.mkdir()
    (folder / "modèle.npz").touch()
    (folder / "été.toml").write_bytes('# Côté\r\n\tenv\t=\t"modèle.npz"\t# ça'.encode())
    spec = read_spec(folder / "été.toml")
    assert settings_of(spec.points[0], 0, spec.folder) == Settings(str(folder / "modèle.npz"))


def test_each_seed_can_have_a_fresh_code():
    sweep = {"env": "lock:horizon=6", "method": "ucbvi", "seeds": [3, 4], "task.seed": "run"}
    (group,) = make_plan(read_spec(sweep), None, None).groups
    first, second = (run.experiment.env.transition for run in group.runs)
    assert (first == load("lock:horizon=6,seed=3").transition).all() and (first != second).any()


def test_a_path_starts_beside_the_file_unless_that_is_ambiguous(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("beside").mkdir()
    Path("beside/m.npz").touch()
    assert settings_of({"env": "m.npz"}, 0, Path("beside")) == Settings("beside/m.npz")
    Path("m.npz").touch()
    with pytest.raises(InputError, match="could be"):
        settings_of({"env": "m.npz"}, 0, Path("beside"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('env = "lock"; memroy = 1', "Did you mean 'memory'"),
        ('env = "lock"; memory = "one"', "Unknown memory 'one'"),
        ('env = "lock"; memory = [0, 1.5]', "not 1.5"),
        ('env = "lock"; memory = true', "not True"),
        ('env = "lock"; memory = [[0]]', "not [0]"),
        ('env = "lock"; memory = []', "empty list"),
        ('env = "lock"; memory = 0; Memory = 1', "given twice"),
        ('env = "lock"; memory = [0, 0]', "twice for the same runs"),
        ('env = "lock"; memory = [0, 30]', "With env=lock, memory=30:"),
        ('env = "lock"; optimism = nan', "optimism must be"),
        ('env = "lock"; seeds = 0', "seeds must be"),
        ('env = "lock"; seeds = [1, 1]', "lists 1 twice"),
        ('env = "lock"; seeds = [4294967296]', "Each of seeds must be"),
        ('env = "lock"; seeds = 1e6; memory = [0, 1]', "2,000,000 runs"),
        ('env = "lock"; task.nosie = 0.1', "Did you mean 'noise'"),
        ('env = "lock"; [[case]]; seeds = 2', "Put seeds above"),
        ('env = "a.npz"; task.noise = 0.1', "need a named task"),
        ('env = ["lock", "absent.npz"]', "absent.npz: No such file"),
        ("env = 3", "env must be text"),
        ("env = lock", "not TOML"),
        ("seeds = 2", "needs env"),
    ],
)
def test_bad_input_is_refused_before_any_run(say, tmp_path, text, message):
    (tmp_path / "sweep.toml").write_text(text.replace("; ", "\n"))
    status, out, err = say("sweep", tmp_path / "sweep.toml", "--out", tmp_path / "out")
    assert (status, out) == (2, "") and message in err and err.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep absent.toml --out x", "absent.toml: No such file"),
        ("sweep s.toml", "--out is needed"),
        ("sweep s.toml --out x --processes 2", "go together"),
        ("sweep s.toml --out x --processes 2 --process-id 0 --coordinator 127.0.0.1", "HOST:PORT"),
        ("sweep s.toml --out x --checkpoint-seconds nan", "0 or more seconds"),
        ("report absent", "no manifest.json"),
        ("profile lock --scale memory", "needs a key and its values"),
        ("profile lock --scale memroy=0,1", "Did you mean 'memory'"),
        ("profile lock --scale runs=1,x", "runs must be"),
        ("profile lock --trace absent/t.json.gz", "the folder absent does not exist"),
    ],
)
def test_bad_flags_exit_2_with_their_cause(say, words, message):
    status, _, err = say(*words.split())
    assert status == 2 and message in err

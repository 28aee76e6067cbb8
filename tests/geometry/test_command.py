import dataclasses
import json
import sys

import numpy as np
import pytest

from jaxpoac.cli.main import main
from jaxpoac.formats.models.files import save_model
from jaxpoac.models.tabular import Names


@pytest.fixture
def say(noisy, tmp_path, monkeypatch, capsys):
    """Run `jaxpoac geometry` beside the noisy instance's file; give status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    monkeypatch.setenv("COLUMNS", "200")
    save_model(dataclasses.replace(noisy, names=Names(states=("$\\x$", "[b]"))), "noisy.npz")
    return lambda line: (main(["geometry", *line.split()]), *capsys.readouterr())


def test_the_landscape_as_json_with_a_picture(say, tmp_path):
    status, out, _ = say("noisy.npz --plot SET.PNG --json")
    facts = json.loads(out)
    assert status == 0
    assert [m["objective"] for m in facts["maxima"]] == pytest.approx([73 / 11, 6.5, 275 / 46])
    assert [piece["high"] for piece in facts["by_start"]] == pytest.approx([0.575, 0.74, 1])
    assert facts["optimum"]["certified"]
    assert facts["optimum"]["objective"] == pytest.approx(73 / 11)
    assert (tmp_path / "SET.PNG").read_bytes().startswith(b"\x89PNG")


def test_the_landscape_as_text(say):
    out = " ".join(say("noisy.npz --between [b] 0 --max-cells 1")[1].split())
    assert "strict maximum: o0 -> a0; o1 -> a1" in out
    assert "open; raise --max-cells" in out
    assert "starting in [b] and not $\\x$ 0 to 0.26 always a0" in out


def test_points_as_people_type_them(say):
    typed = "--point 63/11 83/11 --point [6.5, 6.5] --point -1,2e0" + " --point 8 8" * 7
    facts = json.loads(say(f"noisy.npz {typed} --polynomials --json")[1])
    assert [point["verdict"] for point in facts["points"]] == ["member"] * 2 + ["outside"] * 8
    np.testing.assert_allclose(facts["points"][1]["policy"], np.eye(2), atol=1e-8)
    assert facts["polynomials"][0]["factors"] == ["9*x0 - 9*x1 - 100", "9*x0 - 9*x1 + 50"]
    assert "maxima" not in facts


def test_augmenting_the_state_is_reported(say):
    out = " ".join(say("tiger --point -20,-20,-20,-20,-20,-20")[1].split())
    assert "from 2 states: emissions depend on the action" in out
    assert "member: the value of always listen" in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lock", "time-varying"),
        ("random", "Add --discount"),
        ("noisy.npz --discount 1", "discount must be"),
        ("noisy.npz --point 1 2 3", "has length 3; the model has 2 states"),
        ("noisy.npz --point 1/0 2", "--point takes numbers"),
        ("noisy.npz --between 0 2", "Unknown --between state '2'"),
        ("noisy.npz --plot noisy.npz", "must end in one of"),
        ("noisy.npz --plot kept.svg", "Pass --overwrite"),
        ("noisy.npz --plot absent/set.png", "does not exist"),
        ("noisy.npz --plot set.png", "-m pip install matplotlib"),
        ("tiger --polynomials", "limited to 4 states"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(say, tmp_path, monkeypatch, line, message):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    (tmp_path / "kept.svg").write_text("mine")
    status, out, err = say(line)
    assert (status, out) == (2, "")
    assert message in err
    assert (tmp_path / "kept.svg").read_text() == "mine"
    assert not (tmp_path / "set.png").exists()

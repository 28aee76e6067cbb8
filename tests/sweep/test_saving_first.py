"""A failure while values are measured loses nothing that was learned."""

import json

import pytest

from jaxpoac.runs.engines.batch import CompiledBatch

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize("command", ["learn", "sweep"])
def test_the_policy_is_saved_and_a_rerun_only_measures(command, say, tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    task, out = "lock:horizon=2", tmp_path / "out"
    (file := tmp_path / "sweep.toml").write_text(
        f"env='{task}'\nmethod='ucbvi'\nsteps=2000\nseeds=1"
    )
    given = [file] if command == "sweep" else [task, "--method", "ucbvi", "--steps", 2000]
    with monkeypatch.context() as patch:
        patch.setattr("jaxpoac.runs.outcomes.baseline_value", fail)
        assert say(command, *given, "--out", out)[0] == 2
    (policy,) = out.glob("policies/*.npz" if command == "sweep" else "policy.npz")
    assert json.loads(say("evaluate", task, policy, "--json")[1])["value"] == 1

    monkeypatch.setattr(CompiledBatch, "advance", fail)
    status, text, _ = say(command, *given, "--out", out, "--json")
    wanted = {"resumed": 1} if command == "sweep" else {"value": 1, "uniform_value": 1 / 16}
    assert status == 0 and json.loads(text).items() >= wanted.items()
    assert not [*out.glob("checkpoint-*"), *out.glob("checkpoints/*")]

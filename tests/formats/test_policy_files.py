import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from jaxpoac.core.errors import InputError
from jaxpoac.formats.files import checksum
from jaxpoac.formats.loading import load
from jaxpoac.formats.policies.files import load_policy, save_policy
from jaxpoac.formats.runs.folders import check_run_folder, save_run
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.base import Mixture
from jaxpoac.policies.tables import TablePolicy

TIGER = load("tiger", horizon=3)
WINDOWS = Windows(observations=2, actions=3, memory=1)
STACKED = np.random.default_rng(0).dirichlet(np.ones(3), (4, 3, 12)).astype(np.float32)
POLICY = TablePolicy(STACKED[0], WINDOWS)


def test_tables_and_mixtures_come_back_unchanged(tmp_path):
    save_policy(POLICY, tmp_path / "table.npz", names=TIGER.names)
    save_policy(Mixture(TablePolicy(STACKED, WINDOWS)), tmp_path / "mixture.npz")
    table, mixture = load_policy(tmp_path / "table.npz"), load_policy(tmp_path / "mixture.npz")
    assert table.windows == mixture.components.windows == WINDOWS
    np.testing.assert_array_equal(table.probs, STACKED[0], strict=True)
    np.testing.assert_array_equal(mixture.components.probs, STACKED, strict=True)
    with np.load(tmp_path / "table.npz") as raw:
        assert raw["action_names"].tolist() == ["listen", "open-left", "open-right"]
        assert (raw["format_version"], raw["memory"], raw["probs"].shape) == (4, 1, (3, 12, 3))


def test_bare_probs_need_the_environment(tmp_path):
    np.savez(tmp_path / "own.npz", probs=STACKED[0])
    assert load_policy(tmp_path / "own.npz", TIGER).windows == WINDOWS
    with pytest.raises(InputError, match="env="):
        load_policy(tmp_path / "own.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"probs": STACKED[0] / 2}, r"probs\[0, 0\] sum to 0.5"),
        ({"probs": STACKED[0, :, :5]}, "5 windows fits no memory"),
        ({"probs": STACKED}, r"expected \[H,W,A\]"),
        ({"probs": STACKED[0], "memory": 2}, "memory is 2"),
        ({"probs": STACKED[0], "actions": 4}, "for 4 actions, but the environment has 3"),
        ({"probs": STACKED[0], "kind": "tree"}, "Unknown kind of policy 'tree'"),
        ({"prob": STACKED[0]}, "lacks 'probs'"),
        ({"probs": STACKED[0], "action_names": TIGER.names.actions[::-1]}, "lists the actions"),
    ],
)
def test_unfit_policies_are_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_policy(tmp_path / "bad.npz", TIGER)


def test_a_policy_that_could_not_be_read_is_not_written(tmp_path):
    with pytest.raises(InputError, match="shape"):
        save_policy(TablePolicy(STACKED, WINDOWS), tmp_path / "batch.npz")
    assert not list(tmp_path.iterdir())


def test_a_run_is_strict_json_and_outlives_a_failed_overwrite(tmp_path):
    folder = tmp_path / "new" / "run"
    check_run_folder(folder, overwrite=False)
    save_run(folder, POLICY, {"rounds": {"value": np.array([1.5, np.nan, np.inf])}})
    with pytest.raises(InputError, match="`overwrite"):
        check_run_folder(folder, overwrite=False)
    with pytest.raises(InputError, match="needs a folder"):
        check_run_folder(folder / "run.json" / "below", overwrite=True)
    with pytest.raises(InputError, match="nan"):
        save_run(folder, dataclasses.replace(POLICY, probs=STACKED[0] * np.nan), {}, overwrite=True)
    record = json.loads(Path(folder, "run.json").read_text())
    assert record.pop("policy_checksum") == checksum(folder / "policy.npz")
    assert record == {"format_version": 4, "rounds": {"value": [1.5, None, None]}}

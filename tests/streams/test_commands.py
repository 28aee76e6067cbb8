"""The actor-critic through the commands that every learner shares."""

import numpy as np
import pytest

from jaxpoac.sweep import load_sweep, run_sweep

pytestmark = pytest.mark.usefixtures("quick_compilation")
SETTINGS = {"env": "tiger:horizon=3", "method": "actor-critic", "steps": 6_000, "batch": 8}


def test_an_interrupted_sweep_ends_as_a_whole_one_does(tmp_path):
    def stop(done, total):
        if done > 0.2:
            raise KeyboardInterrupt

    run_sweep(SETTINGS, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run_sweep(SETTINGS, tmp_path / "cut", checkpoint_seconds=0, progress=stop)
    assert run_sweep(SETTINGS, tmp_path / "cut").resumed == 1
    whole, cut = (load_sweep(tmp_path / name) for name in ("whole", "cut"))
    np.testing.assert_equal(cut.curves, whole.curves)
    np.testing.assert_equal(cut.rows, whole.rows)
    assert whole.rows[0]["status"] == "ok" and not whole.rows[0]["interval_is_proven"]

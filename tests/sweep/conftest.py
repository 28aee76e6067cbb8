import dataclasses
import itertools
import shutil

import numpy as np
import pytest

from jaxpoac.cli.main import main
from jaxpoac.formats.loading import load
from jaxpoac.formats.models.files import save_model
from jaxpoac.sweep import run_sweep

# Nine runs of one shape, so that the tests share a compilation. The third setting fails.
SWEEP = """
method = "ucbvi"
steps = "3k"
seeds = [0, 5, 4294967295]

[[case]]
env = "lock:horizon=3,noise=0.3"
bonus = [0.3, 1]

[[case]]
env = "overflowing.npz"
"""


@pytest.fixture(autouse=True)
def own_environment(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    monkeypatch.setenv("COLUMNS", "200")


@pytest.fixture
def say(capsys):
    """Run a command in this process; give its exit status, output and errors."""
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())


@pytest.fixture(scope="session")
def sweep_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    lock = load("lock:horizon=3,seed=1")
    # Finite in the file, and infinite in the learner's float32.
    save_model(dataclasses.replace(lock, reward=lock.reward + 1e39), folder / "overflowing.npz")
    (folder / "sweep.toml").write_text(SWEEP)
    return folder / "sweep.toml"


@pytest.fixture(scope="session")
def sweep(sweep_file):
    """Run the shared sweep, or another file, in batches of two."""

    def run(out, file=sweep_file, **options):
        with np.errstate(over="ignore"):
            return run_sweep(file, out, **{"runs_per_batch": 2} | options)

    return run


@pytest.fixture(scope="session")
def undisturbed(sweep, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    sweep(folder)
    return folder


@pytest.fixture
def finished(undisturbed, tmp_path):
    """A copy to alter."""
    return shutil.copytree(undisturbed, tmp_path / "finished")


@pytest.fixture
def interrupt(sweep):
    """Run the sweep until Ctrl-C, in the second chunk of the batch after `done` runs."""

    def run(out, done):
        chunks = itertools.count()

        def progress(so_far, total):
            if so_far > done and next(chunks):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            sweep(out, checkpoint_seconds=0, progress=progress)
        return out

    return run

import os
import signal
import time

import pytest

from jaxpoac.cli import envs
from jaxpoac.cli.flags import count
from jaxpoac.core import compiling


@pytest.mark.parametrize(
    ("words", "shown"),
    [("--help", "evaluate"), ("--version", "jaxpoac 0."), ("learn -h", "--candidates")],
)
def test_help_imports_neither_jax_nor_numpy(start, words, shown):
    process = start(*words.split(), python=["-X", "importtime"])
    out, err = process.communicate()
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert process.returncode == 0 and shown in out
    assert "argparse" in imported and not imported & {"jax", "numpy"}


@pytest.mark.parametrize(
    "text", ["1100000", "1_100_000", "1,100,000", "1.1e6", "1.1M", "1100k", "1100 K"]
)
def test_counts_read_as_people_type_them(text):
    assert count(text) == 1_100_000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lern lock", "Did you mean 'learn'"),
        ("learn", "required: ENV"),
        ("learn --memroy 1 lock", "Did you mean '--memory'"),
        ("learn lock --mem=1", "Unknown flag '--mem'"),
        ("learn lock --steps 1,5", "--steps: expected a whole number"),
        ("learn lock --steps inf", "--steps: expected a whole number"),
        ("learn lock --seed -1", "--seed must be"),
        ("learn lock --seed 4294967296", "--seed must be"),
        ("learn lock --method ucb", "Did you mean 'ucbvi'"),
        ("learn lock --search gird", "Did you mean 'grid'"),
        ("learn lock --radius 0.1", "--radius has no effect with --search linear"),
        ("learn lock --candidates x --variants 3", "--variants has no effect with --candidates"),
        ("learn lock --candidates absent", "--candidates absent: No such file"),
        ("learn lock --variants 2 --steps 5", "too few for one round"),
        ("learn lock --variants 2 --radius bernstien", "Did you mean 'bernstein'"),
        ("learn lock --memory 30", "Lower --memory"),
        ("solve lock --horizon 0", "horizon must be"),
        ("solve absent.npz", "absent.npz: No such file"),
        ("evaluate lock absent", "absent: No such file"),
    ],
)
def test_bad_input_exits_2_with_its_cause(say, words, message):
    status, out, err = say(*words.split())
    assert (status, out) == (2, "")
    assert message in err and err.count("\n") == 1


def test_ctrl_c_ends_quietly_even_where_python_would_drop_it(say, monkeypatch):
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def work(flags):
        Interrupted()
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr(envs, "run", work)
    assert say("envs") == (130, "", "jaxpoac: Interrupted.\n")


def test_a_closed_pipe_ends_quietly(start):
    reading, writing = os.pipe()
    os.close(reading)
    process = start("envs", stdout=writing)
    os.close(writing)
    assert (process.communicate()[1], process.returncode) == ("", 141)


def test_the_compilation_cache_is_the_users_choice_or_in_their_cache(say, monkeypatch, tmp_path):
    say("envs")
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "cache")
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    say("envs")
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "jaxpoac")


def test_the_users_own_compiler_flags_stand(monkeypatch):
    monkeypatch.setattr(compiling.jax, "default_backend", lambda: "cpu")
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=3")
    options = compiling._options.__wrapped__()
    assert "xla_backend_optimization_level" not in options
    assert options["xla_llvm_disable_expensive_passes"] is True


def test_a_torn_cache_entry_heals(start, tmp_path):
    def run():
        process = start("geometry", "tiger", "--discount", "0.9", "--point", "0 0 0 0 0 0 0 0")
        return process.communicate(timeout=120)

    before = run()
    entries = {path: path.read_bytes() for path in (tmp_path / "cache").glob("*-cache")}
    for path, data in entries.items():
        path.write_bytes(data[: len(data) // 2])
    assert entries and run() == before
    assert all(path.stat().st_size > 0.8 * len(data) for path, data in entries.items())

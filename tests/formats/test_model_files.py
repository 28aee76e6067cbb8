import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.core.errors import InputError
from jaxpoac.formats.files import atomic_write
from jaxpoac.formats.loading import load
from jaxpoac.formats.models.files import save_model
from jaxpoac.models.tabular import Names, make_tabular

OWN = {
    "transition": np.full((2, 3, 2), 0.5),
    "emission": np.eye(2, dtype=int),
    "reward": np.ones((2, 3), np.float32),
    "start": [1, 0],
}


def assert_same(model, other):
    for field in ("transition", "emission", "start", "discount"):
        np.testing.assert_array_equal(getattr(model, field), getattr(other, field))
    np.testing.assert_allclose(model.reward, other.reward, rtol=1e-13)
    assert (model.horizon, model.names) == (other.horizon, other.names)


@given(
    st.tuples(*[st.integers(1, 6)] * 3),
    st.sampled_from([".POMDP", ".NPZ"]),
    st.none() | st.integers(1, 99),
    st.booleans(),
    st.booleans(),
)
def test_writing_then_reading_changes_nothing(sizes, suffix, horizon, named, hidden):
    rng = np.random.default_rng(sizes)
    states, actions, observations = sizes

    def rows(*shape):
        probs = rng.dirichlet(np.full(shape[-1], 0.2), shape[:-1])
        return probs.round(6)  # sparse, and a little off 1 as in published files

    names = [tuple(f"é{i}" for i in range(size)) if named else None for size in sizes]
    model = make_tabular(
        rows(states, actions, states),
        rows(actions, states, observations) if hidden else np.eye(states),
        rng.normal(size=(states, actions)) * 10.0 ** rng.integers(-20, 20),
        rows(states),
        discount=rng.random(),
        horizon=horizon,
        names=Names(names[0], names[1], names[2 if hidden else 0]),
    )
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, f"model{suffix}"))
        assert_same(load(Path(folder, f"model{suffix}")), model)


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (load("lock"), "vary with time"),
        (load("random"), "before the first action"),
    ],
)
def test_what_a_pomdp_file_would_lose_is_refused_and_npz_keeps(model, loss, tmp_path):
    with pytest.raises(InputError, match=loss):
        save_model(model, tmp_path / "model.POMDP")
    assert not list(tmp_path.iterdir())
    save_model(model, tmp_path / "model.npz")
    assert_same(load(tmp_path / "model.npz"), model)


def test_an_existing_file_outlives_unasked_and_failed_writes(tmp_path):
    path = tmp_path / "model.npz"
    save_model(load("tiger"), path)
    with pytest.raises(InputError, match="exists already"):
        save_model(load("lock"), path)
    with pytest.raises(KeyboardInterrupt), atomic_write(path, overwrite=True) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert_same(load(path), load("tiger"))
    save_model(load("lock"), path, overwrite=True)
    assert_same(load(path), load("lock"))


def test_a_users_own_archive_loads(tmp_path):
    np.savez(tmp_path / "own.npz", **OWN)
    model = load(tmp_path / "own.npz")
    assert (model.states, model.actions, model.discount, model.horizon) == (2, 3, 1, None)
    np.savez(tmp_path / "own.npz", **OWN, horizon=[4.0], discount=[0.5])
    model = load(tmp_path / "own.npz")
    assert (model.discount, model.horizon) == (0.5, 4)
    assert load(tmp_path / "own.npz", horizon=7).horizon == 7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": None}, "lacks 'reward'"),
        ({"discout": 0.5}, "Did you mean 'discount'"),
        ({"format_version": 5}, "format version 5.*Upgrade"),
        ({"horizon": [1, 2]}, "horizon must be a single value"),
        ({"horizon": np.nan}, "horizon must be a whole number"),
        ({"start": np.array([1, None])}, "not a readable"),
        ({"start": [np.nan, 1]}, r"start\[0\] is nan"),
        ({"action_names": [1, 2, 3]}, "action_names must be a list of strings"),
        ({"action_names": ["a"]}, "names of the actions must be 3"),
    ],
)
def test_bad_archives_are_refused_by_field(changes, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **{k: v for k, v in (OWN | changes).items() if v is not None})
    with pytest.raises(InputError, match=rf"bad\.npz: .*{message}"):
        load(tmp_path / "bad.npz")


def test_damaged_and_oversized_archives_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    save_model(load("tiger"), path)
    whole = path.read_bytes()
    # A longer comment on the last but one directory entry swallows the last entry.
    length_at = whole.rindex(b"PK\1\2", 0, whole.rindex(b"PK\1\2")) + 32
    path.write_bytes(whole[:length_at] + b"\xff" + whole[length_at + 1 :])
    with pytest.raises(InputError, match=r"lacks|not a readable"):
        load(path)
    for damaged in (b"", whole[:300], whole[:70] + bytes(20) + whole[90:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="not a readable"):
            load(path)
    np.savez_compressed(path, **OWN | {"reward": np.zeros(200_000)})
    monkeypatch.setenv("JAXPOAC_MEMORY_GB", "0.001")
    with pytest.raises(InputError, match="past the limit"):
        load(path)


def test_a_horizon_past_time_varying_tables_is_refused(tmp_path):
    save_model(load("lock", horizon=4), tmp_path / "lock.npz")
    assert load(tmp_path / "lock.npz", horizon=3).horizon == 3
    with pytest.raises(InputError, match="cover 4 steps"):
        load(tmp_path / "lock.npz", horizon=5)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("lokc:noise=0.3", "Did you mean 'lock'"),
        ("absent.POMDP", "absent.POMDP: No such file"),
        ("model.txt", "ends in .POMDP, .pomdpx or .npz"),
    ],
)
def test_load_tells_tasks_from_files(env, message):
    with pytest.raises(InputError, match=message):
        load(env)

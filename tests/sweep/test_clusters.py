"""Large cards, schedulers and coordinators, all mocked."""

import itertools
import os
import signal
import types

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.arithmetic import sum_by_cell
from jaxpoac.runs.engines import layout
from jaxpoac.runs.termination import deferring_sigterm
from jaxpoac.sweep import join_processes, load_sweep


def mock_cards(monkeypatch, count):
    stats = {"bytes_limit": 80e9}
    cards = [types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)] * count
    monkeypatch.setattr(jax, "devices", lambda: cards)
    monkeypatch.setattr(jax, "local_devices", lambda: cards)


def test_each_card_is_filled_however_many_there_are(monkeypatch):
    learner, widths = layout.on_host(jaxpoac.provable(jaxpoac.load("rich-lock"))), []
    for count in (1, 32):
        mock_cards(monkeypatch, count)
        found = layout.lay_out([learner], 10**6)
        assert 40e9 < found.device_bytes <= 48e9
        widths.append(found.width)
    assert len(found.parts(found.size)) > 1
    assert widths[1] == pytest.approx(widths[0], rel=0.05)


def test_a_learner_may_fill_a_card_but_no_table_passes_int32(monkeypatch):
    def build(horizon):
        env = jaxpoac.outside_env(horizon=horizon, actions=4, observations=4)
        return jaxpoac.provable(env, memory=4, batch=2, rounds=8)

    with pytest.raises(jaxpoac.InputError, match="limit of 4 GB"):
        build(10)
    mock_cards(monkeypatch, 1)
    assert build(10).rounds == 8
    monkeypatch.setenv("JAXPOAC_MEMORY_GB", "1000")
    with pytest.raises(jaxpoac.InputError, match=r"table search/links/totals .* 2\^31"):
        build(110)
    with pytest.raises(jaxpoac.InputError, match=r"table of sums .* 2\^31"):
        sum_by_cell(np.ones((2, 1)), np.zeros((2, 1), np.int32), (2**30,))


def test_sigterm_saves_in_parts_that_fit_the_host(sweep, undisturbed, tmp_path, monkeypatch):
    monkeypatch.setattr(
        layout.Layout, "parts", lambda _, runs: [slice(n, n + 1) for n in range(runs)]
    )
    chunks = itertools.count()

    def progress(*_):
        if next(chunks) == 1:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(SystemExit) as stop:
        sweep(tmp_path, checkpoint_seconds=1e6, progress=progress)
    assert stop.value.code == 143 and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert len(list(tmp_path.glob("checkpoints/*.npz"))) == 2
    assert sweep(tmp_path).resumed == 2
    np.testing.assert_equal(load_sweep(tmp_path)[1:], load_sweep(undisturbed)[1:])


@pytest.mark.parametrize(
    ("host", "bound"), [("127.0.0.1", "127.0.0.1"), ("localhost", "localhost"), ("node7", "[::]")]
)
def test_a_coordinator_given_by_name_can_be_reached_from_other_machines(host, bound, monkeypatch):
    calls = {}
    monkeypatch.setattr(jax.distributed, "initialize", calls.update)
    monkeypatch.setattr(jax.config, "update", calls.__setitem__)
    join_processes(f"{host}:29500", 2, 0)
    assert calls["coordinator_bind_address"] == f"{bound}:29500"
    assert calls["jax_enable_preemption_service"] is False


def test_a_sigterm_after_the_last_chunk_still_ends_the_process():
    with pytest.raises(SystemExit, match="143"), deferring_sigterm():
        os.kill(os.getpid(), signal.SIGTERM)

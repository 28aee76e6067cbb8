"""Frames, against the covariances that NumPy gives."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxpoac.networks.memories.whitening import RIDGE, first_frame, refitted


def fitted(rounds, directions):
    frame = first_frame(rounds.shape[-1], directions)
    for index, rows in enumerate(np.float32(rounds)):
        frame = jax.jit(refitted)(frame, rows, np.float32(1 / (index + 1)))
    return np.array(frame, float)


@given(st.integers(0, 999))
def test_any_mixing_is_undone_over_all_rounds(seed):
    rng = np.random.default_rng(seed)
    rounds = rng.normal(size=(4, 50, 6)) @ rng.normal(size=(6, 6))
    rows, frame = rounds.reshape(-1, 6), fitted(rounds, 8)
    covariance = rows.T @ rows / len(rows) + RIDGE * np.eye(6)
    np.testing.assert_allclose(frame.T @ covariance @ frame, np.eye(6), atol=2e-3)


def test_a_wide_observation_keeps_its_leading_directions():
    rng = np.random.default_rng(0)
    signal, planes = rng.normal(size=(12, 400, 3)), rng.normal(size=(3, 60)) / 2
    rounds = signal @ planes + 0.5 * rng.normal(size=(12, 400, 60))
    kept = rounds[0] @ fitted(rounds, 4)
    assert np.linalg.lstsq(kept, signal[0])[1].max() / 400 < 0.05
    assert np.linalg.eigvalsh(np.cov(kept.T)).max() < 1.5

"""The bonus for each step, against NumPy's inverse and against counts."""

import jax
import numpy as np
import pytest

from jaxpoac import Constants
from jaxpoac.learn.actor_critic.bonuses import BonusBatch, standardized_bonus
from jaxpoac.learn.actor_critic.coverage import Coverage

pytestmark = pytest.mark.usefixtures("quick_compilation")


def update(coverage, seen, visits=None, time=None, ends=None):
    """Row h of `seen` is step h."""
    shape, seen = seen.shape[:2], np.float32(seen)
    time = np.indices(shape)[0] if time is None else time
    ends = np.zeros(shape, bool) if ends is None else ends
    batch = BonusBatch(None, None, None, None, ends, time, seen, seen)
    return jax.jit(Coverage.update)(coverage, visits or coverage.init(None), None, batch)


@pytest.mark.parametrize("device", ["cpu", "default"])
def test_it_is_the_leverage_within_each_step(device, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *given, **arms: arms[device](*given))
    rng = np.random.default_rng(0)
    seen, ends = rng.normal(size=(2, 9 + len(device), 3)), rng.random((2, 9 + len(device))) < 0.3
    rows = np.pad(seen, ((0, 0), (0, 0), (0, 1)), constant_values=1) * ~ends[..., None]
    wanted = np.einsum("hni,hij,hnj->hn", rows, np.linalg.inv(rows.mT @ rows + np.eye(4)), rows)
    found = update(Coverage(0.25, 0.5, 0.0, 3, 16, 2), seen, ends=ends)[1]
    np.testing.assert_allclose(found, wanted * [[1], [0.75]], rtol=1e-4)


def test_one_rare_state_among_many_stands_out():
    seen = np.eye(60)[np.append(np.arange(59).repeat(40), 59)][None]
    bonus = update(Coverage(0.0, 0.5, 3.0, 60, 16, 1), seen)[1][0]
    assert bonus[-1] > 1 > 20 * bonus[:-1].max()


def test_steps_that_share_an_ellipse_are_not_new():
    coverage, seen = Coverage(0.0, 0.5, 3.0, 1, 16, 128), np.ones((2, 4, 1))
    bonus = update(coverage, seen, time=np.array([[5] * 4, [5 + 128_000] * 4]))[1]
    np.testing.assert_allclose(bonus, 2 / 17, rtol=1e-5)


def test_only_a_first_visit_is_a_discovery():
    coverage, old = Coverage(0.0, 0.5, 3.0, 20, 16, 1), np.eye(20)[np.arange(190) % 19][None]
    visits = update(coverage, old)[0]
    assert not update(coverage, old, visits)[0].discovered
    assert update(coverage, np.eye(20)[np.arange(190) % 20][None][:, :20], visits)[0].discovered


@pytest.mark.parametrize("deviation", [0, 1])
def test_channels_that_are_constant_or_pure_noise_leave_the_bonus_as_it_was(deviation):
    rng = np.random.default_rng(0)
    seen = 1.0 * (rng.random((20, 500, 1)) < 0.3 + 0.4 / 4 ** np.arange(20)[:, None, None])
    more = np.concatenate([seen, deviation * rng.normal(size=(20, 500, 4))], axis=2)
    wanted, found = (
        update(Coverage(0.0, 0.5, 3.0, x.shape[2], 16, 20), x)[1] for x in (seen, more)
    )
    assert np.corrcoef(wanted.ravel(), found.ravel())[0, 1] > 0.98


def test_only_a_bonuss_ratios_over_the_curious_heads_steps_matter():
    bonus, ends = np.float32([[99, 1, 3, 99]]), np.array([[False, False, False, True]])
    for scale in (1e-20, 1, 1e20):
        found = standardized_bonus(scale * bonus, ends, np.arange(4) > 0, Constants())
        np.testing.assert_allclose(found, [[0, -1 / 1.2, 1 / 1.2, 0]], rtol=1e-5)

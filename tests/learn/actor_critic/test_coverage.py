"""The bonus for each step, against NumPy's inverse and against counts."""

import jax
import numpy as np
import pytest

from jaxpoac.learn.actor_critic.bonuses import BonusBatch
from jaxpoac.learn.actor_critic.coverage import MOST_ELLIPSES, Coverage

pytestmark = pytest.mark.usefixtures("quick_compilation")


def update(coverage, seen, visits=None, time=None, ends=None):
    """Row h of `seen` is step h."""
    shape, seen = seen.shape[:2], np.float32(seen)
    time = np.indices(shape)[0] if time is None else time
    ends = np.zeros(shape, bool) if ends is None else ends
    batch = BonusBatch(None, None, None, None, ends, time, seen, seen)
    return jax.jit(Coverage.update)(coverage, visits or coverage.init(), batch, ~ends, 0.0)


@pytest.mark.parametrize("device", ["cpu", "default"])
def test_it_is_the_leverage_within_each_step(device, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **arms: arms[device]())
    rng = np.random.default_rng(0)
    seen, ends = rng.normal(size=(2, 9 + len(device), 3)), rng.random((2, 9 + len(device))) < 0.3
    rows = np.pad(seen, ((0, 0), (0, 0), (0, 1)), constant_values=1) * ~ends[..., None]
    wanted = np.einsum("hni,hij,hnj->hn", rows, np.linalg.inv(rows.mT @ rows + np.eye(4)), rows)
    found = update(Coverage(0.25, 3, 2), seen, ends=ends)[1]
    np.testing.assert_allclose(found, wanted * [[1], [0.75]], rtol=1e-4)


def test_one_rare_state_among_many_stands_out():
    seen = np.eye(60)[np.append(np.arange(59).repeat(40), 59)][None]
    bonus = update(Coverage(0.0, 60, 1), seen)[1][0]
    assert bonus[-1] > 1 > 20 * bonus[:-1].max()


def test_a_long_horizon_takes_no_more_room_and_its_late_steps_are_not_new():
    coverage, seen = Coverage(0.0, 1, 10**6), np.ones((2, 4, 1))
    time = np.array([[5] * 4, [5 + 1000 * MOST_ELLIPSES] * 4])
    visits, bonus, _ = update(coverage, seen, time=time)
    assert visits.everyones.by_step.shape == (MOST_ELLIPSES, 2, 2)
    np.testing.assert_allclose(bonus, 2 / 17, rtol=1e-5)


def test_play_has_an_edge_only_if_it_has_moved_to_what_was_rare():
    coverage, old = Coverage(0.0, 2, 1), np.eye(2)[[0] * 990 + [1] * 10][None]
    visits = update(coverage, old)[0]
    assert update(coverage, old, visits)[2] == pytest.approx(0, abs=1e-4)
    now, earlier = (1 / 1490 + 1 / 510) / 2, 0.99 / 1490 + 0.01 / 510
    edge = update(coverage, np.eye(2)[[0, 1] * 500][None], visits)[2]
    assert edge == pytest.approx((now - earlier) / (now + earlier), rel=0.01)

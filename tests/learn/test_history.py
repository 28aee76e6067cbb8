import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpoac.learn.counters import no_steps, with_steps
from jaxpoac.learn.history import HistoryRows
from jaxpoac.learn.results import RoundInfo


def test_a_wide_count_is_exact_and_a_plain_one_stops():
    added = np.random.RandomState(0).randint(2**31, size=40, dtype=np.int32)

    def totals(wide):
        return jax.lax.scan(lambda *own: (with_steps(*own),) * 2, no_steps((), wide), added)

    (last, wide), expected = totals(True), np.cumsum(added, dtype=np.int64)
    np.testing.assert_array_equal(wide, expected)
    assert int(last) == int(wide[-1]) == expected[-1] > 2**35 and str(last) == str(expected[-1])
    np.testing.assert_array_equal(totals(False)[1], expected.clip(max=2**31 - 1))


@pytest.mark.parametrize("learning", [1, 100_000, 100_001, 110_000, 1_234_567])
def test_rows_cover_the_rounds_and_none_mixes_learning_with_measuring(learning):
    rows = HistoryRows(learning, learning + 777)
    places = rows.row_of(np.arange(rows.rounds))
    assert np.array_equal(np.unique(places), np.arange(rows.total)) and (np.diff(places) >= 0).all()
    assert places[learning - 1] + 1 == places[learning] == rows.learning
    assert rows.learning == learning if learning <= 100_000 else 9000 < rows.learning <= 10_000
    for played in (0, 1, learning - 1, learning, rows.rounds - 1, rows.rounds):
        assert rows.complete(played) == rows.total - len(np.unique(places[played:]))


def test_a_thinned_row_keeps_the_latest_of_each_figure():
    rows = HistoryRows(100_001, 100_003)
    history, nan = rows.blank((), (), wide=False), jnp.nan
    for round, figure in [(0, 1.0), (1, 2.0), (10, nan), (11, 4.0), (100_003, 5.0)]:
        info = RoundInfo(jnp.int32(round + 1), nan, figure, nan, nan, round=jnp.int32(round))
        history = rows.recorded(history, jnp.int32(round), info)
    assert history.measured_return[:2].tolist() == [2, 4] and history.round[:2].tolist() == [10, 11]
    assert history.env_steps[:2].tolist() == [11, 12] and not history.env_steps[2:].any()

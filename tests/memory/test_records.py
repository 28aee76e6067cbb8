import numpy as np

from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.memory.records import ActionRecords, cell_size


def rows_after(records, first, *steps):
    carry = records.first(first)
    for action, observation in steps:
        carry = records.advance(carry, np.asarray(action), np.asarray(observation))
    return np.asarray(records.read(carry))


def test_a_row_says_when_an_action_was_taken_and_what_followed():
    rows = rows_after(ActionRecords(Discrete(2), Discrete(3)), 0, (0, 1), (0, 0), (1, 1))
    wanted = [
        [0, 1, np.log(3) / 2, 0.95, 1, 0, 1 / 3, 1 / 3],
        [1, 1, np.log(2) / 2, 1, 0, 1, 0, 1 / 2],
        [0] * 8,
    ]
    np.testing.assert_allclose(rows, wanted, rtol=1e-6)


def test_on_a_board_a_row_holds_its_cell_and_all_that_it_has_shown():
    board = MultiDiscrete((3,) * 5, (0,) * 5, (5,))
    rows = rows_after(
        ActionRecords(board, Discrete(5)), np.full(5, 2), (1, [2, 0, 2, 2, 2]), (4, [2, 2, 2, 2, 1])
    )
    assert rows[[0, 1, 4], 4:].tolist() == [
        [0, 0, 1, 0, 0, 1],
        [0, 0, 1, 1, 0, 1],
        [0, 1, 0, 0, 1, 1],
    ]
    assert [cell_size(Box(shape), Discrete(9)) for shape in ((3, 3), (3, 3, 2), (9,), (4, 4))] == [
        1,
        2,
        0,
        0,
    ]


def test_on_a_grid_a_row_sums_its_neighbours():
    grid = MultiDiscrete((3, 4), (0, 0), (2,))
    rows = rows_after(ActionRecords(Discrete(2), grid), 0, ((1, 0), 1), ((1, 1), 1))
    sides, corners, lines = (rows[:, column].reshape(3, 4).tolist() for column in (7, 9, 11))
    assert sides == [[1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 0, 0]]
    assert corners == [[1, 1, 1, 0], [0, 0, 0, 0], [1, 1, 1, 0]]
    assert lines == [[0] * 4, [0, 0, 1, 0], [0] * 4]

"""Mazes in which a cue says where the reward lies. Both end there."""

import numpy as np

from jaxpoac.core.checks import checked_discount
from jaxpoac.core.env import MAX_HORIZON
from jaxpoac.core.errors import check_count
from jaxpoac.models.dynamics import Names
from jaxpoac.models.maze import Maze

_MOVES = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1)}


def ending_t_maze(length: int = 10, horizon: int = 1000, discount: float = 0.99) -> Maze:
    """See a cue, cross `length` cells of corridor, and turn as it said for +4, or else -0.1."""
    length = check_count("length", length, maximum=2000)
    arrival = _arrivals([(0, column) for column in range(length + 2)])
    arrival[-1, :2] = -1
    reward = np.zeros((2, *arrival.shape))
    reward[:, -1, :2] = [[4, -0.1], [-0.1, 4]]
    seen = np.array([[cue, *[2] * length, 3] for cue in (0, 1)])
    signs = "cue-north", "cue-south", "corridor", "junction"
    return _two_worlds(arrival, reward, seen, 2, signs, horizon, discount)


def heaven_hell(horizon: int = 100, discount: float = 0.99) -> Maze:
    """A priest, three steps out of the way, says which exit pays +1. The other pays -1."""
    stem, bar = [(2, 2), (1, 2), (0, 2)], [(0, 1), (0, 0), (0, 3), (0, 4)]
    cells = [*stem, *bar, (3, 2), (3, 3), (3, 4)]
    exits = [cells.index((0, 0)), cells.index((0, 4))]
    arrival = _arrivals(cells)
    arrival[exits] = -1
    reward = np.zeros((2, *arrival.shape))
    reward[:, exits] = np.array([[1, -1], [-1, 1]])[..., None]
    seen = np.array([[*range(9), 9 + side] for side in (0, 1)])
    signs = *(f"cell-{cell}" for cell in range(9)), "heaven-west", "heaven-east", "outside"
    return _two_worlds(arrival, reward, seen, 11, signs, horizon, discount)


def _arrivals(cells: list[tuple[int, int]]) -> np.ndarray:
    """Where each move leads from each cell. A wall leaves one in place."""
    number = {cell: index for index, cell in enumerate(cells)}
    return np.array(
        [
            [number.get((row + down, column + right), index) for down, right in _MOVES.values()]
            for (row, column), index in number.items()
        ]
    )


def _two_worlds(
    arrival: np.ndarray,
    reward: np.ndarray,
    seen: np.ndarray,
    last_seen: int,
    signs: tuple[str, ...],
    horizon: int,
    discount: float,
) -> Maze:
    """Two copies of one floor, which differ in `reward` and `seen`. An arrival of -1 is the end."""
    cells, moves = arrival.shape
    end = 2 * cells
    floors = [np.where(arrival < 0, end, arrival + first) for first in (0, cells)]
    return Maze(
        np.vstack([*floors, np.full(moves, end)]),
        np.vstack([*reward, np.zeros(moves)]),
        np.append(seen, last_seen),
        np.array([0, cells]),
        checked_discount(discount),
        check_count("horizon", horizon, maximum=MAX_HORIZON),
        Names(actions=tuple(_MOVES), observations=signs),
    )

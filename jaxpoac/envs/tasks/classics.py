"""Small standard POMDPs."""

import numpy as np

from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.models.tabular import Names, Tabular, make_tabular


def tiger(horizon: int = 10, accuracy: float = 0.85, discount: float = 0.95) -> Tabular:
    """Listen for the tiger at a small cost, then open the other door."""
    if not 0 <= accuracy <= 1:
        raise InputError(f"accuracy must be a probability from 0 to 1, not {accuracy}.")
    coin = np.full((2, 2), 0.5)
    hearing = np.array([[accuracy, 1 - accuracy], [1 - accuracy, accuracy]])
    return make_tabular(
        transition=np.stack([np.eye(2), coin, coin], axis=1),
        emission=np.stack([hearing, coin, coin]),
        reward=np.array([[-1, -100, 10], [-1, 10, -100]]),
        start=coin[0],
        discount=discount,
        horizon=horizon,
        names=Names(
            ("tiger-left", "tiger-right"),
            ("listen", "open-left", "open-right"),
            ("hear-left", "hear-right"),
        ),
    )


def t_maze(length: int = 2, horizon: int | None = None, discount: float = 1.0) -> Tabular:
    """See a cue, walk `length` steps down a corridor, and turn the way that the cue said."""
    cells = check_count("length", length) + 1
    done = 2 * cells
    check_fits("This maze", 8 * 4 * done**2, "Lower its length.")
    north, south, east, west = range(4)
    goal, cell = np.divmod(np.arange(done), cells)
    junction = cell == length

    arrival = np.empty((done + 1, 4), int)
    arrival[:done, east] = goal * cells + np.minimum(cell + 1, length)
    arrival[:done, west] = goal * cells + np.maximum(cell - 1, 0)
    arrival[:done, north] = arrival[:done, south] = np.where(junction, done, np.arange(done))
    arrival[done] = done
    reward = np.zeros((done + 1, 4))
    reward[np.flatnonzero(junction), [north, south]] = 1
    reward[np.flatnonzero(junction), [south, north]] = -1
    seen = np.append(np.select([cell == 0, junction], [goal, 3], default=2), 2)
    return make_tabular(
        transition=np.eye(done + 1)[arrival],
        emission=np.eye(4)[seen],
        reward=reward,
        start=np.append(cell == 0, False) / 2,
        discount=discount,
        horizon=cells if horizon is None else horizon,
        names=Names(
            actions=("north", "south", "east", "west"),
            observations=("cue-north", "cue-south", "corridor", "junction"),
        ),
    )


def random_pomdp(
    states: int = 4,
    actions: int = 3,
    observations: int = 5,
    horizon: int = 8,
    concentration: float = 0.3,
    discount: float = 1.0,
    seed: int = 0,
) -> Tabular:
    """Dirichlet transitions and emissions, with rewards uniform on [0, 1]."""
    check_count("states", states)
    check_count("actions", actions)
    check_count("observations", observations)
    if not 0 < concentration < np.inf:
        raise InputError(f"concentration must be a positive number, not {concentration}.")
    size = 8 * states * actions * (states + observations)
    check_fits("This model", size, "Lower its states, actions or observations.")
    rng = np.random.default_rng(check_count("seed", seed, 0))
    return make_tabular(
        transition=rng.dirichlet(np.full(states, concentration), (states, actions)),
        emission=rng.dirichlet(np.full(observations, concentration), states),
        reward=rng.random((states, actions)),
        start=rng.dirichlet(np.ones(states)),
        discount=discount,
        horizon=horizon,
    )

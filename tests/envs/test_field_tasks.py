"""The tasks that end, against their rules."""

import collections
import itertools

import jax
import numpy as np
import pytest

from jaxpoac import InputError, exact, load
from jaxpoac.envs.tasks.rocksample import Rover, on_map
from jaxpoac.exact.families import family_of

KEY = jax.random.key(0)


def follow(env, state, actions):
    play, rows = jax.jit(type(env).play), []
    for action in actions:
        state, outcome = play(env, KEY, state, np.int32(action))
        rows.append(outcome)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


def test_the_t_maze_ends_with_the_turn():
    maze, (north, south, east, west) = load("ending-t-maze:length=2,horizon=6"), range(4)
    for cue, start in enumerate(maze.starts):
        for turn in (north, south):
            played = follow(maze, start, [turn, east, west, east, east, east, east, turn])
            assert played.observation[:-1].tolist() == [cue, 2, cue, 2, 2, 3, 3]
            assert played.terminated.tolist() == [False] * 7 + [True]
            assert played.reward.sum() == pytest.approx(4 if turn == cue else -0.1)
    assert exact.optimal_value(maze).value == pytest.approx(4 * 0.99**3)


def test_heaven_is_worth_the_walk_to_the_priest():
    maze = load("heaven-hell:horizon=12")
    for start, side, sign in zip(maze.starts, ["ww", "ee"], ("west", "east"), strict=True):
        played = follow(maze, start, ["nsew".index(move) for move in f"seewwnnn{side}n"])
        assert maze.names.observations[played.observation[2]] == f"heaven-{sign}"
        assert played.reward.tolist() == played.terminated.tolist() == [0] * 10 + [1]
    assert exact.optimal_value(maze).value == pytest.approx(0.99**10)


def test_a_rock_pays_once_and_the_last_column_ends():
    env = on_map(3, np.array([[0, 0], [1, 1]]), 20, 1.0)
    north, east, south, west, sample, check = range(6)
    plan = [north, west, check, sample, check, sample, south, sample, east, sample, east]
    played = follow(env, Rover(*np.int32([0, 0, 0b01])), plan)
    assert played.reward.tolist() == [0, 0, 0, 10, 0, -10, 0, 0, 0, -10, 10]
    assert played.terminated.tolist() == [False] * 10 + [True]
    assert played.observation[:, 6].tolist() == [0, 0, 1, 0, -1, 0, 0, 0, 0, 0, 0]
    assert played.observation[-1].tolist() == [0, 1, 0, 0, 0, 1, 0, 0]


def test_the_sensor_fades_with_distance():
    env, count = on_map(17, np.array([[16, 12]]), 20, 1.0), 20_000
    zeros = np.zeros(count, np.int32)
    _, outcome = jax.jit(env.play_batch)(KEY, Rover(zeros, zeros, zeros + 1), zeros + 5)
    assert (outcome.observation[:, -1] == 1).mean() == pytest.approx(0.75, abs=0.012)


def test_ships_are_placed_one_after_another_and_uniformly():
    def places(length, across):
        ships = [[(r, c + i) for i in range(length)] for r, c in np.ndindex(4, 5 - length)]
        return [sum(1 << (4 * r + c if across else 4 * c + r) for r, c in s) for s in ships]

    law = collections.Counter()
    for first, across in itertools.product(places(3, True) + places(3, False), (True, False)):
        free = [second for second in places(2, across) if not first & second]
        law.update({first | second: 1 / 32 / len(free) for second in free})
    count = 50_000
    boards, _ = jax.jit(load("battleship:size=4").reset_batch, static_argnums=1)(KEY, count)
    found = collections.Counter((np.asarray(boards.ships) << 4 * np.arange(4)).sum(1).tolist())
    assert found.keys() == law.keys()
    chi_squared = sum((found[board] - count * p) ** 2 / (count * p) for board, p in law.items())
    assert chi_squared < len(law) + 4 * (2 * len(law)) ** 0.5


def test_random_shots_last_as_long_as_a_shuffle_says():
    # The last of k marked cards among n lies at k(n+1)/(k+1) on average.
    shots = 5 * 17 / 6
    found = exact.simulated_value(load("battleship:size=4"), None, episodes=2048)
    assert found.value == pytest.approx(16 - (shots - 1), abs=4 * found.standard_error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("battleship:size=3,ships=2", "may not fit"),
        ("rocksample:size=2,rocks=3", "rocks must be a whole number from 1 to 2"),
        ("heaven-hell:discount=2", "discount"),
    ],
)
def test_impossible_options_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_the_reference_for_rocksample_is_the_closed_form_of_one_rock():
    # One check settles it from either start. A bad reading means leaving at once; a good one
    # means a move to the rock if need be, a sample, and then leaving.
    g, right = 0.9, (1 + 2 ** (-1 / 20)) / 2
    on_it = g * (10 + (10 + 10 * g)) / 2
    below = g * (10 + g * (10 * (2 * right - 1) + 10 * g)) / 2
    found = family_of(on_map(2, np.array([[0, 0]]), 10, g)).reference_value(0, False)
    assert found == pytest.approx((on_it + below) / 2, abs=0.25)


def test_the_reference_for_battleship_is_the_optimum_of_the_smallest_board():
    # No order of shots sinks a ship of two cells among four in fewer than 3 shots on average.
    found = family_of(load("battleship:size=2")).reference_value(0, False)
    assert found == pytest.approx(4 - (3 - 1), abs=0.05)

import itertools

import numpy as np
import pytest

from jaxpoac.core.errors import InputError
from jaxpoac.envs.tasks.table import TASKS, parse_task
from jaxpoac.formats.loading import load


def open_loop_value(model, actions):
    belief, total = model.start, 0.0
    for step, action in enumerate(actions):
        total += belief @ model.reward_at(step)[:, action]
        belief = belief @ model.transition_at(step)[:, action]
    return total


def all_open_loop_values(model):
    plans = itertools.product(range(model.actions), repeat=model.horizon)
    return sorted(open_loop_value(model, plan) for plan in plans)


@pytest.mark.parametrize("name", TASKS)
def test_each_task_builds_with_its_defaults(name):
    assert load(name).horizon > 1
    assert TASKS[name].summary.endswith(".")


def test_exactly_one_code_opens_a_lock():
    model = load("lock:horizon=3,noise=0.3")
    assert all_open_loop_values(model) == [0] * 63 + [1]
    np.testing.assert_allclose(model.emission, [[0.7, 0.3], [0.3, 0.7]])


def test_a_cued_lock_needs_the_previous_cue():
    # Two of its three secrets hang on a coin, so a blind plan succeeds one time in four.
    assert all_open_loop_values(load("cued-lock:horizon=3")) == [0] * 60 + [0.25] * 4


def test_the_t_maze_pays_for_the_turn_that_the_cue_named():
    model = load("t-maze:length=2")
    north, south, east, _ = range(4)
    for state in np.flatnonzero(model.start):
        cue = model.names.observations[model.emission[state].argmax()]
        junction = model.transition[model.transition[state, east].argmax(), east].argmax()
        paid = model.reward[junction, [north, south]].tolist()
        assert paid == {"cue-north": [1, -1], "cue-south": [-1, 1]}[cue]


def test_tiger_equals_the_published_model(shared):
    published = load(shared / "pomdp/real/tiger.POMDP")
    for table in ("transition", "emission", "reward", "start", "discount"):
        np.testing.assert_allclose(getattr(load("tiger"), table), getattr(published, table))


def test_options_read_as_people_type_them():
    _, options = parse_task(" Cued_Lock: Horizon = 2e1, noise=.3,", horizon=None)
    assert options == {"horizon": 20, "noise": 0.3, "actions": 4, "seed": 0}
    assert parse_task("lock:horizon=20", horizon=5)[1]["horizon"] == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lock:nosie=0.1", "Did you mean 'noise'"),
        ("lock:noise", "needs a value"),
        ("lock:noise=0.1,noise=0.2", "twice"),
        ("lock:noise=loud", "must be a number"),
        ("lock:noise=nan", "noise must be a number"),
        ("lock:horizon=2.5", "whole number"),
        ("lock:horizon=1e9", "horizon must be"),
        ("lock:seed=-1", "seed"),
        ("t-maze:length=1e6", "GB"),
        ("random:states=1e6", "GB"),
    ],
)
def test_bad_options_are_refused_by_name(text, message):
    with pytest.raises(InputError, match=message):
        load(text)

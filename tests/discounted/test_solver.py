import csv
import dataclasses
import signal

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxpoac
from jaxpoac import InputError, exact
from jaxpoac.geometry import best_stationary_policy
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import StationaryPolicy

pytestmark = pytest.mark.usefixtures("quick_compilation")
seeds = st.integers(0, 999)


def bracket(model, horizon):
    """From the exact optimum of the first steps, and the least and most that the rest can pay."""
    head = exact.optimal_value(dataclasses.replace(model, horizon=horizon)).value
    tail = model.discount**horizon / (1 - model.discount)
    return head + tail * model.reward.min(), head + tail * model.reward.max()


@given(seeds, st.booleans(), st.booleans())
def test_the_bounds_always_hold_the_optimum_and_only_tighten(draw_model, seed, by_action, zeros):
    model, trace = draw_model(seed, (3, 2, 2), 0.5, by_action, zeros), []
    found = exact.solve(model, seconds=60, precision=1e-4, progress=lambda *now: trace.append(now))
    least, most = bracket(model, 28)
    _, lowers, uppers = np.array(trace).T
    assert lowers.max() <= most and uppers.min() >= least
    assert (np.diff(lowers) >= -1e-12).all() and (np.diff(uppers) <= 1e-12).all()
    assert found.stopped_by == "precision" and found.upper - found.lower <= 1e-4


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e5)])
def test_the_bounds_follow_shifts_and_scales_of_the_reward(patrol, scale, shift):
    plain = exact.solve(patrol, seconds=60)
    other = dataclasses.replace(patrol, reward=scale * patrol.reward + shift)
    found = exact.solve(other, seconds=60, precision=1e-3 * scale)
    lower, upper = (np.array(found[:2]) - shift / (1 - patrol.discount)) / scale
    assert lower <= plain.upper and plain.lower <= upper <= lower + 1.001e-3


@pytest.mark.parametrize("penalty", [-1e4, -1e9])
def test_a_barred_action_changes_nothing(draw_model, penalty):
    model = draw_model(1, (3, 3, 2), 0.9)
    kept = model.transition[:, :2], model.emission[:2], model.reward[:, :2], model.start
    plain = exact.solve(jaxpoac.make_tabular(*kept, discount=0.9), seconds=60)
    barred = dataclasses.replace(model, reward=np.where([0, 0, 1], penalty, model.reward))
    found = exact.solve(barred, seconds=20)
    assert found.lower <= plain.upper and plain.lower <= found.upper <= found.lower + 1e-3


def test_a_policy_earns_its_bound_from_every_kind_of_file(patrol, tmp_path):
    found = exact.solve(patrol, seconds=60)
    assert found.lower <= bracket(patrol, 12)[1] and bracket(patrol, 12)[0] <= found.upper
    mean, error = exact.simulated_value(patrol, found.policy, episodes=2048)
    assert found.lower - 4 * error <= mean <= found.upper + 4 * error
    assert exact.uniform_value(patrol) < mean - 20 * error
    for name in ("p.npz", "p.alpha", "p.POLICY"):
        jaxpoac.save_policy(found.policy, tmp_path / name)
        loaded = jaxpoac.load_policy(tmp_path / name, patrol)
        again = exact.simulated_value(patrol, loaded, episodes=2048).value
        assert again == pytest.approx(mean, abs=error)


def test_the_memory_is_bayes_rule(draw_model):
    model = draw_model(3, by_action=False)
    policy = exact.solve(model, seconds=0).policy
    memory, belief = policy.memory, model.start * model.emission[:, 1]
    carry = memory.first(1)
    for action, observation in np.random.default_rng(0).integers(2, size=(20, 2)):
        carry = memory.advance(carry, action, observation)
        belief = belief @ model.transition[:, action] * model.emission[:, observation]
        states = np.asarray(memory.states)[int(carry.block)]
        np.testing.assert_allclose(carry.chances, belief[states] / belief.sum(), atol=1e-5)
    assert policy.act(jax.random.key(0), 0, carry).shape == ()


def test_ctrl_c_keeps_the_best_so_far(patrol, request):
    # A shell's background job begins with Ctrl-C ignored.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    trace = []

    def interrupt(*now):
        trace.append(now)
        if len(trace) == 3:
            signal.raise_signal(signal.SIGINT)

    found = exact.solve(patrol, seconds=60, precision=1e-12, progress=interrupt)
    assert found.stopped_by == "interrupt" and found[:2] == trace[2][1:]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("name", ["1d", "4x3", "heavenhell", "paint", "tiger", "tmaze5"])
def test_the_gap_closes_around_sarsops_bounds(shared, name):
    with open(shared / "pomdp" / "sarsop.tsv", newline="") as file:
        rows = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    row = rows[f"real/{name}.POMDP"]
    found = exact.solve(jaxpoac.load(shared / "pomdp" / row["file"]), seconds=120)
    assert found.upper - found.lower <= 1e-3
    assert found.lower <= float(row["upper"]) + 1e-5 and float(row["lower"]) - 1e-5 <= found.upper


@given(seeds, st.integers(0, 2), st.booleans())
def test_a_stationary_policys_value_is_the_limit_of_long_horizons(draw_model, seed, memory, kind):
    model, windows = draw_model(seed, by_action=kind), Windows(2, 2, memory)
    probs = np.random.default_rng(seed).dirichlet([1, 1], windows.count)
    long = dataclasses.replace(model, horizon=45)
    expected = exact.value(long, np.broadcast_to(probs, (45, *probs.shape)))
    assert exact.value(model, StationaryPolicy(probs, windows)) == pytest.approx(expected, abs=1e-8)
    assert exact.uniform_value(model) == pytest.approx(exact.uniform_value(long), abs=1e-8)


@settings(max_examples=3)
@given(seeds)
def test_the_best_stationary_policy_beats_a_grid_of_them(draw_model, seed):
    model, chances = draw_model(seed, discount=0.8, by_action=False), np.linspace(0, 1, 6)
    grid = (np.array([[p, 1 - p], [q, 1 - q]]) for p in chances for q in chances)
    best = max(exact.value(model, StationaryPolicy(probs, Windows(2, 2, 0))) for probs in grid)
    assert best - 1e-4 <= best_stationary_policy(model, 0).value <= bracket(model, 12)[1]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"discount": 1.0}, {}, "discount must be below 1"),
        ({}, {"seconds": float("nan")}, "seconds"),
        ({}, {"precision": 0}, "precision"),
    ],
)
def test_bad_input_is_refused(patrol, change, options, cause):
    with pytest.raises(InputError, match=cause):
        exact.solve(dataclasses.replace(patrol, **change), **options)

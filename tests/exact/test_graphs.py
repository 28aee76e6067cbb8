"""Policy graphs: the optimal one for a horizon, and those of pomdp-solve."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from jaxpoac import InputError, exact
from jaxpoac.cli.main import main
from jaxpoac.exact.belief_tree import BeliefTree
from jaxpoac.exact.families import family_of

TWO = """discount: 1.0
values: reward
states: 2
actions: 2
observations: 2
T: * identity
O: *
1 0
0 1
R: 0 : 0 : * : * 1
R: 1 : 1 : * : * 1
"""
GRAPH = "0 0  0 1\n1 1  0 1\n"


def earned(model, policy):
    """By walking every history."""
    model = model.dynamics().dense()

    def walk(step, node, joint):
        if step == model.horizon:
            return 0
        action = policy.node_actions[node]
        moved = joint @ model.transition_at(step)[:, action]
        seen = zip(policy.successors[node], model.later_emission()[action].T, strict=True)
        later = sum(walk(step + 1, after, moved * chances) for after, chances in seen)
        return joint @ model.reward_at(step)[:, action] + model.discount * later

    firsts = zip(policy.first_nodes, model.first_emission().T, strict=True)
    return sum(walk(0, node, model.start * chances) for node, chances in firsts)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(0, 3), st.booleans(), st.booleans())
def test_the_policy_earns_the_optimum_wherever_the_methods_meet(oracle, seed, horizon, depth, a, b):
    model = oracle.model(seed, (3, 2, 3), horizon, a, b)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BeliefTree, "growth_work", lambda tree: 0 if tree.depth < depth else np.inf)
        policy = family_of(model).optimal_policy(1)[1]
    best = pytest.approx(oracle.optimum(model), abs=1e-9)
    assert earned(model, policy) == best and exact.value(model, policy) == best


def test_a_predictive_state_and_an_lqg_have_optimal_policies():
    tiger = jaxpoac.load("tiger", horizon=4)
    policy = family_of(family_of(tiger).as_psr()).optimal_policy(1)[1]
    assert earned(tiger, policy) == pytest.approx(1.7955, abs=1e-4)
    found = exact.simulated_value(tiger, policy, episodes=4096)
    assert abs(found.value - 1.7955) < 4 * found.standard_error
    lqg = jaxpoac.make_lqg(*np.ones((7, 1, 1)), horizon=3)
    optimum, gains = family_of(lqg).optimal_policy(1)
    assert exact.value(lqg, gains) == pytest.approx(optimum.value, rel=1e-5)


@pytest.fixture
def two(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two.POMDP").write_text(TWO)
    return tmp_path


def test_the_commands_write_and_value_policies_for_a_horizon(two, capsys):
    def value(*words):
        assert main([*words, "--json"]) == 0
        facts = json.loads(capsys.readouterr().out)
        return facts.get("value", facts.get("optimal_value"))

    (two / "two.pg").write_text(GRAPH)
    (two / "two.alpha").write_text("0\n3.0 2.0\n\n1\n2.0 3.0\n\n")
    assert value("solve", "two.POMDP", "--horizon", "3", "--out", "best.npz") == 2.5
    assert value("evaluate", "two.POMDP", "best.npz") == 2.5
    assert value("evaluate", "two.POMDP", "best.npz", "--horizon", "5") == 4.5
    assert value("evaluate", "two.POMDP", "two.pg", "--horizon", "3") == 2.5
    assert abs(value("evaluate", "two.POMDP", "two.alpha", "--horizon", "3") - 2.5) < 0.02


@pytest.mark.parametrize("text", ["1 1 X 1\r\n\r\n0\t0 0 -\r\n", "\ufeff0 0 0 0\n1 1 1 1"])
def test_a_graph_starts_at_its_best_node(two, text):
    (two / "graph.txt").write_bytes(text.encode())
    model = jaxpoac.load("two.POMDP")
    model = dataclasses.replace(model, discount=0.5, start=np.array([0.25, 0.75]))
    assert exact.value(model, jaxpoac.load_policy("graph.txt", model)) == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a policy"),
        ("0 2 0 0\n", "line 1: .* action from 0 to 1"),
        ("0 0 0\n", "line 1: .* 2 successors"),
        (GRAPH.replace("1 1  0 1", "1 1 0 2"), "line 2: .*before it converged"),
        (GRAPH.replace("1 1", "0 1"), "line 2: .*each with one line"),
    ],
)
def test_a_faulty_graph_is_refused(two, text, cause):
    (two / "bad.pg").write_text(text)
    with pytest.raises(InputError, match=cause):
        jaxpoac.load_policy("bad.pg", jaxpoac.load("two.POMDP", horizon=3))


def test_a_stored_graph_is_checked(two):
    arrays = {"node_actions": [0], "successors": [[0, 0]], "first_nodes": [0, 0], "actions": 2}
    np.savez("good.npz", kind="graph", **arrays)
    np.savez("bad.npz", kind="graph", **arrays | {"successors": [[0, 1]]})
    with pytest.raises(InputError, match="successors holds"):
        jaxpoac.load_policy("bad.npz")
    with pytest.raises(InputError, match="for 2 actions"):
        jaxpoac.load_policy("good.npz", jaxpoac.load("tiger"))

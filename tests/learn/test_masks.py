"""Learning under action masks and in structured spaces. An illegal action pays NaN."""

import itertools
import logging
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import jaxpoac
from jaxpoac import InputError, Status
from jaxpoac.learn.collection.episodes import play
from jaxpoac.learn.provable.features.value import _importance

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY, H = jax.random.key(0), 3

# A walk among three rooms, where the actions that would pay best are locked.
LEGAL = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]], bool)
ARRIVAL = np.array([[0, 1, 2], [0, 0, 2], [2, 1, 0]])
REWARD = np.float32([[0.3, 0, 9], [9, 0.4, 0], [1.5, 9, 0.2]])


def best_walk():
    def total(plan, room=0, earned=0.0):
        for action in plan:
            earned += REWARD[room, action] if LEGAL[room, action] else -np.inf
            room = ARRIVAL[room, action]
        return earned

    return max(map(total, itertools.product(range(3), repeat=H)))


def rooms(vectors=False, legal=LEGAL):
    def show(room):
        return jax.nn.one_hot(room, 3) if vectors else room

    def mask(seen):
        return jnp.asarray(legal)[seen.argmax() if vectors else seen]

    def step(key, room, action):
        reward = jnp.asarray(np.where(LEGAL, REWARD, np.nan))[room, action]
        room = jnp.asarray(ARRIVAL)[room, action]
        return room, show(room), reward

    sizes = {"horizon": H, "actions": 3, "observations": (3,) if vectors else 3}
    return jaxpoac.make_env(lambda key: (0, show(0)), step, **sizes, action_mask=mask)


@pytest.mark.parametrize(
    ("build", "vectors"),
    [(jaxpoac.provable, False), (jaxpoac.ucbvi, False), (jaxpoac.provable, True)],
)
def test_it_finds_the_best_legal_plan(build, vectors, tmp_path):
    env = rooms(vectors)
    learner = build(env, batch=64, rounds=24)
    result = learner.run(KEY)
    assert result.status == Status.OK
    assert result.estimate == pytest.approx(best_walk())
    # Locked actions are never tried, and yet optimism stops promising anything of them.
    promised = result.history.optimistic_value[learner.budget.learning_rounds - 1]
    assert promised == pytest.approx(best_walk(), abs=0.4)
    assert vectors or (result.policy.probs[:, ~LEGAL] == 0).all()

    jaxpoac.save_policy(result.policy, path := tmp_path / "policy.npz")
    with pytest.raises(InputError, match="`action_mask` is a function"):
        jaxpoac.load_policy(path)
    found = jaxpoac.exact.simulated_value(env, jaxpoac.load_policy(path, env), episodes=8)
    assert found.value == pytest.approx(best_walk())


def test_a_table_without_a_mask_is_given_the_environments(tmp_path):
    np.savez(path := tmp_path / "greedy.npz", probs=np.eye(3)[REWARD.argmax(axis=1)][None])
    policy = jaxpoac.load_policy(path, rooms())
    np.testing.assert_array_equal(policy.probs[0], LEGAL / 2)


class Offer(NamedTuple):
    action_mask: Any
    shop: Any


PRICES, CHANCES = np.float32([0.0, 0.6, 1.0, 0.3]), np.float32([1, 0.2, 0.5, 0.9])


def market(shop):
    """Each good is on offer by chance, so only a ranking of them all earns the most."""

    def reset(key):
        offered = jax.random.bernoulli(key, CHANCES)
        return offered, Offer(offered, jnp.zeros(shop, int) if shop != 1 else 0)

    def step(key, offered, action):
        return *reset(key), jnp.where(offered[action], jnp.asarray(PRICES)[action], jnp.nan)

    observations = {"action_mask": spaces.MultiBinary(4), "shop": shop}
    return jaxpoac.make_env(reset, step, horizon=1, actions=4, observations=observations)


@pytest.mark.parametrize(
    ("build", "shop"), [(jaxpoac.provable, 1), (jaxpoac.ucbvi, 1), (jaxpoac.provable, (1,))]
)
def test_it_takes_the_best_action_on_offer(build, shop, tmp_path):
    result = build(market(shop), batch=256, rounds=12).run(KEY)
    assert result.status == Status.OK
    jaxpoac.save_policy(result.policy, path := tmp_path / "policy.npz")
    policy = jaxpoac.load_policy(path)
    offers = np.array([(1, *rest) for rest in itertools.product((0, 1), repeat=3)])
    carry = policy.memory.first(Offer(offers, np.zeros((8,) if shop == 1 else (8, 1), int)))
    assert policy.act(KEY, 0, carry).tolist() == np.where(offers, PRICES, -1).argmax(1).tolist()


def test_importance_weights_undo_a_probe_among_the_legal():
    # Every legal action of two masks, each as often as a uniform probe would take it.
    legal = np.array([[1, 1, 0]] * 6 + [[1, 1, 1]] * 6, bool)
    taken = np.eye(3, dtype=np.float32)[[0, 1] * 3 + [0, 1, 2] * 2]
    np.testing.assert_allclose(
        _importance(taken[None, None], legal[None, None])[0, 0], legal.sum(1)
    )


def test_a_live_state_without_a_legal_action_stops_the_run():
    env = rooms(legal=LEGAL & np.array([[True], [False], [True]]))
    assert jaxpoac.ucbvi(env, batch=16, rounds=2).run(KEY).status == Status.NO_LEGAL_ACTION
    assert Status.NO_LEGAL_ACTION.environment_fault


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (jaxpoac.disprovable, {}),
        (jaxpoac.provable, {"future": 2}),
        (jaxpoac.provable, {"policies": np.ones((1, 3, 3)) / 3, "critics": np.zeros((1, 3))}),
    ],
)
def test_other_searches_refuse_a_mask(build, settings):
    with pytest.raises(InputError, match="cannot honour an action mask"):
        build(rooms(), **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action_mask": lambda seen: jnp.ones(2, bool)}, r"gave bool\[2\], but there are 3"),
        ({"action_mask": lambda seen: [0, 1][seen]}, "action_mask function.* failed when JAX"),
        ({"observations": {"action_mask": (2,), "cell": 2}}, "has 2 entries, but there are 3"),
        ({"action_mask": jnp.ones_like, "actions": (3,)}, "needs discrete actions"),
        (
            {"actions": spaces.MultiBinary(31), "action_mask": jnp.ones_like},
            "at most 2,147,483,647",
        ),
    ],
)
def test_a_faulty_declaration_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        jaxpoac.outside_env(**{"horizon": 2, "actions": 3, "observations": 2} | settings)


def echo(actions):
    """Repeat the two dials shown a step ago, plus one, to earn 1. That also ends the episode."""

    def reset(key):
        dials = jax.random.randint(key, (2,), 0, 2)
        return (dials, False), {"dials": dials, "late": (False,)}

    def step(key, state, action):
        dials, late = state
        right = late & (jnp.stack(list(action)) == dials + 1).all()
        return (dials, True), {"dials": 0 * dials, "late": (True,)}, 1.0 * right, right

    observations = spaces.Dict(dials=spaces.MultiBinary(2), late=spaces.Tuple([spaces.Discrete(2)]))
    return jaxpoac.make_env(reset, step, horizon=3, actions=actions, observations=observations)


DIALS = spaces.MultiDiscrete([2, 2], start=[1, 1])


@pytest.mark.parametrize("actions", [DIALS, spaces.Tuple([spaces.Discrete(2, start=1)] * 2)])
def test_a_policy_reads_and_acts_in_the_users_own_forms(actions, tmp_path):
    env = echo(actions)
    result = jaxpoac.ucbvi(env, memory=1, batch=128, rounds=16).run(KEY)
    assert (result.estimate, env.observations, env.actions) == (1, 8, 4)
    assert result.env_steps < 128 * 16 * 3
    jaxpoac.save_policy(result.policy, path := tmp_path / "policy.npz")
    policy = jaxpoac.load_policy(path)
    carry = policy.memory.first({"dials": [1, 0], "late": (0,), "note": "never read"})
    first = policy.act(KEY, 0, carry)
    carry = policy.memory.advance(carry, first, {"dials": [0, 0], "late": (1,)})
    assert np.asarray(policy.act(KEY, 1, carry)).tolist() == [2, 1]
    with pytest.raises(InputError, match="but the environment has"):
        jaxpoac.load_policy(path, echo(spaces.MultiDiscrete([2, 2])))


def test_small_products_get_tables_and_large_ones_features():
    def search(*counts):
        env = jaxpoac.outside_env(horizon=4, actions=2, observations=spaces.MultiDiscrete(counts))
        return jaxpoac.provable(env, steps=10_000).search.name

    assert [search(3, 4), search(32, 11, 2), search(*[9] * 12)] == [
        "link-regression",
        "features",
        "features",
    ]


def test_tell_takes_structured_episodes_and_refuses_illegal_actions():
    inside = jaxpoac.ucbvi(market(1), batch=32, rounds=2)
    declared = {"action_mask": (4,), "shop": 1}
    outside = jaxpoac.outside_env(horizon=1, actions=4, observations=declared)
    outside = jaxpoac.ucbvi(outside, batch=32, rounds=2)
    request = outside.ask(first := outside.init(KEY))
    played = play(inside.env, request.probe, request.plan, 1)
    seen = played.observation._asdict()
    told, _ = outside.tell(first, seen, played.action, played.reward)
    stepped, _ = inside.step(inside.init(KEY))
    jax.tree.map(np.testing.assert_array_equal, told.search, stepped.search)
    with pytest.raises(InputError, match="is 1; actions must be allowed by the action mask"):
        outside.tell(first, seen, np.ones((1, 32), int), played.reward)
    with pytest.raises(InputError, match="observations, a dict, has no field 'action_mask'"):
        outside.tell(first, {"shop": seen["shop"]}, played.action, played.reward)


def test_tell_wraps_no_number_round():
    env = jaxpoac.outside_env(horizon=1, actions=2, observations=2)
    learner = jaxpoac.ucbvi(env, batch=2, rounds=4)
    state, seen, zeros = learner.init(KEY), np.zeros((2, 2), int), np.zeros((1, 2), int)
    for huge in (2**32, -(2**32)):
        assert (
            learner.tell(state, seen + huge, zeros, zeros)[0].status == Status.INVALID_OBSERVATION
        )
        with pytest.raises(InputError, match=f"is {huge}; actions must be from 0 to 1"):
            learner.tell(state, seen, zeros + huge, zeros)

    def tell(state, **count):
        actions = learner.ask(state).act(0, seen[0])[None]
        return learner.tell(state, seen, actions, zeros, **count)[0]

    state = tell(state, env_steps=2**31 - 2)
    with pytest.raises(InputError, match="env_steps, after 2,147,483,646 so far, must be"):
        tell(state, env_steps=2)
    assert tell(state).env_steps == 2**31 - 1


def test_linear_gains_warn_unless_the_dynamics_are_known_to_be_linear(caplog, tmp_path):
    with caplog.at_level(logging.WARNING):
        jaxpoac.provable(jaxpoac.load("lqg"))
        assert not caplog.text
        observations = {"angle": (1,), "speed": (2,)}
        env = jaxpoac.outside_env(horizon=2, actions=(1,), observations=observations)
        learner = jaxpoac.provable(env)
    assert "suit only linear dynamics" in caplog.text
    jaxpoac.save_policy(learner.search.policy(learner.search.init(KEY)), tmp_path / "gains.npz")
    policy = jaxpoac.load_policy(tmp_path / "gains.npz", env)
    carry = policy.memory.first({"speed": [2, 3], "angle": [1]})
    assert (carry.window.tolist(), policy.act(KEY, 0, carry).shape) == ([1, 2, 3], (1,))

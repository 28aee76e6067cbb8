"""What the adapter makes of Gymnasium's spaces, wrappers and vector environments."""

import functools
import threading

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpoac
from jaxpoac import InputError, from_gymnasium
from jaxpoac.envs.gymnasium.copies import Copies
from jaxpoac.exact import simulated_value

gymnasium = pytest.importorskip("gymnasium")
spaces, TimeLimit = gymnasium.spaces, gymnasium.wrappers.TimeLimit
ONE = np.ones(1, bool)


class Fixed(gymnasium.Env):
    """Always shows and pays the same."""

    def __init__(self, space=None, shown=0, reward=1.0, actions=None, info=None):
        self.observation_space = spaces.Discrete(2) if space is None else space
        self.action_space = spaces.Discrete(2) if actions is None else actions
        self.shown, self.reward, self.info, self.taken = shown, reward, info or {}, []

    def reset(self, *, seed=None, options=None):
        return self.shown, self.info

    def step(self, action):
        self.taken.append(action)
        return self.shown, self.reward, False, False, self.info


class Walk(gymnasium.Env):
    """Moves on by 1 or 2 from a random start, and ends at 4. One action of three is illegal."""

    observation_space, action_space = spaces.Discrete(8), spaces.Discrete(3)

    def show(self):
        return self.place, {"action_mask": np.int8(np.arange(3) != self.place % 3)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(3))
        return self.show()

    def step(self, action):
        assert self.place < 4 and action != self.place % 3
        self.place += int(self.np_random.integers(1, 3))
        shown, info = self.show()
        return shown, action, self.place >= 4, False, info if self.place < 4 else {}


def short_walk():
    return TimeLimit(Walk(), 2)


def one_step(source, action=0, **options):
    with Copies(from_gymnasium(source, horizon=3, info_names=(), **options), 1) as copies:
        copies.reset(ONE)
        return jax.tree.map(lambda leaf: leaf[0], copies.step(np.array([action]), ONE))


def test_a_copy_keeps_changes_made_after_the_constructor(caplog):
    class Easy(Fixed, gymnasium.utils.EzPickle):
        def __init__(self):
            Fixed.__init__(self)
            gymnasium.utils.EzPickle.__init__(self)
            self.handle = threading.Lock()

    env = Easy()
    env.reward = 10.0
    assert one_step(TimeLimit(env, 3)).reward == 10 and not env.taken
    assert "Easy.handle cannot be copied" in caplog.text


def test_a_wrapper_that_reads_the_original_is_named(caplog):
    env = Fixed()
    from_gymnasium(gymnasium.wrappers.FlattenObservation(env), horizon=3)
    assert not caplog.text
    from_gymnasium(gymnasium.wrappers.TransformReward(env, lambda _: env.reward), horizon=3)
    assert "TransformReward.func still reads the original" in caplog.text


@given(st.lists(st.integers(1, 99), min_size=1, max_size=4))
def test_the_horizon_is_the_least_time_limit(limits):
    assert from_gymnasium(functools.reduce(TimeLimit, limits, Fixed())).horizon == min(limits)


def test_a_registered_limit_counts_among_the_others():
    assert from_gymnasium(TimeLimit(gymnasium.make("CartPole-v1"), 10_000)).horizon == 500
    assert from_gymnasium(gymnasium.make_vec("CartPole-v1", 2)).horizon == 500


def test_numbers_arrive_as_they_were_given():
    box = spaces.Box(0, 1, (1,), np.int32)
    outcome = one_step(Fixed(box, np.float32([0.25]), reward=np.array([2.5])))
    assert (outcome.observation.tolist(), outcome.reward) == ([0.25], 2.5)
    assert one_step(Fixed(shown=2**32)).observation > 1


class FourValues(Fixed):
    def step(self, action):
        return 0, 1.0, False, {}


class BareReset(Fixed):
    def reset(self, **options):
        return 0


def locked():
    return Fixed(info={"lock": threading.Lock()})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (FourValues, "old Gym API"),
        (lambda: TimeLimit(FourValues(), 3), "old Gym API"),
        (BareReset, "old Gym API"),
        (Fixed(reward=np.ones(2)), "reward must be one number"),
        (Fixed(reward=None), "reward must be one number"),
        (Fixed(shown=0.5), "holds 0.5"),
        (Fixed(spaces.Box(0, 1, (3,)), np.zeros(2)), r"shape \(2,\); its space says \(3,\)"),
        (Fixed(spaces.Box(0, 1, (3,)), 0.0), r"shape \(\); its space says \(3,\)"),
        (Fixed(spaces.Dict(a=spaces.Discrete(2)), {"b": 0}), r"no observation\['a'\]"),
        (Fixed(spaces.Sequence(spaces.Discrete(2))), "observations must be Discrete"),
        (Fixed(info={"action_mask": np.ones(3)}), "an entry for each action"),
        (locked(), "cannot be copied"),
    ],
)
def test_a_faulty_environment_is_refused_by_name(source, message):
    with pytest.raises(InputError, match=message):
        one_step(source)


def test_structured_observations_keep_their_numbers_and_lose_their_text(caplog):
    space = spaces.Dict(
        image=spaces.Box(0, 255, (2, 2, 3), np.uint8),
        mission=spaces.Text(9),
        pair=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
        dice=spaces.MultiDiscrete([6, 6]),
    )
    space.seed(0)
    shown = space.sample()
    seen = one_step(Fixed(space, shown, info={"action_mask": [0, 1]})).observation
    del shown["mission"]
    jax.tree.map(np.testing.assert_array_equal, seen, shown | {"action_mask": np.array([0, 1])})
    assert "['mission'] is text" in caplog.text


@pytest.mark.parametrize(
    ("space", "action", "taken"),
    [
        (spaces.MultiDiscrete([2, 3], start=[1, 0]), [2, 1], [2, 1]),
        (spaces.Box(-2, 5, (2,), np.int64), [1.9, -7.0], [2, -2]),
    ],
)
def test_actions_reach_the_environment_as_members_of_its_space(space, action, taken):
    env = Fixed(actions=space)
    one_step(lambda: env, action)
    assert env.taken[0].tolist() == taken and env.taken[0] in space


def test_a_mask_in_info_can_be_ignored():
    assert from_gymnasium(short_walk).observation_space.masked
    assert one_step(Fixed(info={"action_mask": [1]}), action_mask=False).observation == 0


def test_hidden_coordinates_are_dropped_with_or_without_a_mask():
    shown = np.float32([[1, 2], [3, 4]])
    box = spaces.Box(-shown, shown)
    assert one_step(Fixed(box, shown), hide=[1, 2]).observation.tolist() == [1, 4]
    assert from_gymnasium(Fixed(box, shown), horizon=3, hide=[1, 2]).observation_space.high == (
        1,
        4,
    )
    seen = one_step(Fixed(box, shown, info={"action_mask": [1, 0]}), hide=[0]).observation
    assert (seen["observation"].tolist(), seen["action_mask"].tolist()) == ([2, 3, 4], [1, 0])


def test_a_run_under_a_mask_takes_legal_actions_and_finds_the_best():
    learner = jaxpoac.provable(from_gymnasium(Walk, horizon=2), batch=64, rounds=12)
    result = jaxpoac.run_gymnasium(learner, jax.random.key(0))
    # The highest legal action pays 2, except at place 2.
    value, error = simulated_value(learner.env, result.policy)
    assert result.status == 0 and abs(value - (5 / 3 + 4 / 3)) < 3 * error < 0.1

    policy, key = result.policy, jax.random.key(1)
    carry = policy.memory.first({"observation": 0, "action_mask": [1, 1, 1]})
    assert policy.act(key, 0, carry) == 2

    # Without its mask, an observation would allow every action.
    state = learner.init(key)
    request = learner.ask(state)
    seen = np.zeros((3, request.episodes), int)
    for bare in (
        lambda: policy.memory.first(0),
        lambda: policy.memory.first({"observation": 0}),
        lambda: policy.memory.advance(carry, 2, 2),
        lambda: request.memory.first(seen[0]),
        lambda: learner.tell(state, seen, seen[1:], seen[1:]),
        lambda: learner.tell(state, list(seen), seen[1:], seen[1:]),
    ):
        with pytest.raises(InputError, match="must hold its mask"):
            bare()
    with pytest.raises(InputError, match="carry must be what"):
        policy.act(key, 0, carry.window)


def test_tables_pass_between_a_masked_simulator_and_its_model(tmp_path):
    masked = from_gymnasium(lambda: Fixed(info={"action_mask": [1, 0]}), horizon=1)
    model = jaxpoac.make_tabular(
        transition=np.full((2, 2, 2), 0.5),
        emission=np.eye(2),
        reward=[[1, 5]] * 2,
        start=[1, 0],
        horizon=1,
    )
    np.savez(tmp_path / "bare.npz", probs=[[[0.25, 0.75]] * 2])
    policy = jaxpoac.load_policy(tmp_path / "bare.npz", masked)
    jaxpoac.save_policy(policy, tmp_path / "masked.npz")
    plain = jaxpoac.load_policy(tmp_path / "masked.npz", model)
    assert jaxpoac.exact.value(model, policy) == jaxpoac.exact.value(model, plain) == 4
    assert simulated_value(masked, plain, episodes=2).value == 1

    barred = jaxpoac.make_env(
        lambda key: (0, 0),
        lambda key, state, action: (0, 0, 1.0 * action),
        horizon=1,
        actions=2,
        observations=2,
        action_mask=lambda seen: np.array([True, False]),
    )
    assert simulated_value(barred, plain, episodes=64).value == 0


def vector(mode):
    return gymnasium.vector.SyncVectorEnv([short_walk] * 3, autoreset_mode=mode)


@pytest.mark.parametrize("kind", ["own", "NextStep", "SameStep", "Disabled"])
def test_copies_reset_apart_and_match_single_environments(kind):
    singles, seeds = [short_walk() for _ in range(3)], iter(range(999))
    places, over, endings = np.zeros(3, int), np.ones(3, bool), set()
    with Copies(from_gymnasium(short_walk if kind == "own" else vector(kind)), 3) as copies:
        for _ in range(12):
            fresh = [next(seeds) for _ in singles]
            for number in np.flatnonzero(over):
                places[number] = singles[number].reset(seed=fresh[number])[0]
            seen = copies.reset(over, fresh)
            assert seen["observation"].tolist() == places.tolist()
            assert seen["action_mask"].argmin(axis=1).tolist() == (places % 3).tolist()
            actions = (places + 1) % 3
            seen, *figures = copies.step(actions, np.ones(3, bool))
            steps = [env.step(action)[:4] for env, action in zip(singles, actions, strict=True)]
            places, _, terminated, truncated = expected = np.array(steps).T
            np.testing.assert_array_equal([seen["observation"], *figures], expected)
            over = (terminated | truncated) != 0
            endings |= {*zip(terminated, truncated, strict=True)}
    assert endings == {(0, 0), (0, 1), (1, 0), (1, 1)}


@pytest.mark.parametrize("kind", ["own", "NextStep", "SameStep", "Disabled"])
def test_the_uniform_value_is_over_legal_actions_whoever_steps(kind):
    def worth(place, left):
        if place >= 4 or not left:
            return 0
        return (3 - place % 3) / 2 + (worth(place + 1, left - 1) + worth(place + 2, left - 1)) / 2

    env = from_gymnasium(short_walk if kind == "own" else vector(kind))
    value, error = simulated_value(env, None, episodes=300)
    assert abs(value - np.mean([worth(place, 2) for place in range(3)])) < 3 * error < 0.3


def test_bounded_real_actions_are_drawn_between_their_bounds():
    class PaysAction(Fixed):
        def step(self, action):
            return 0, action[0], False, False, {}

    env = from_gymnasium(PaysAction(actions=spaces.Box(2, 6, (1,))), horizon=2, discount=0.5)
    value, error = simulated_value(env, None)
    assert abs(value - 6) < 3 * error and error == pytest.approx((5 / 3 / 1024) ** 0.5, rel=0.1)


def test_whoever_steps_the_copies_a_run_is_the_same(builders, assert_same):
    def run(source, **options):
        learner = builders["ucbvi"](from_gymnasium(source, horizon=4, **options), batch=8, rounds=3)
        return jaxpoac.run_gymnasium(learner, jax.random.key(0))

    lake = functools.partial(gymnasium.make, "FrozenLake-v1", desc=["SF", "HG"])
    mine = gymnasium.vector.SyncVectorEnv([lake] * 4)
    alone = run(lake)
    assert_same(alone, run(lake, subprocesses=3))
    assert_same(alone, run(mine))
    assert not mine.closed and alone.history.measured_return.any()
    with pytest.raises(InputError, match="subprocesses needs an ID, or a function"):
        from_gymnasium(lake(), subprocesses=2)


@pytest.mark.parametrize(
    ("space", "shown", "options"),
    [
        (spaces.Discrete(100), 7, {}),
        (spaces.Discrete(3), 2, {"width": 4}),
        (spaces.Box(0, 255, (2, 2), np.uint8), np.uint8([[0, 255], [3, 4]]), {}),
    ],
)
def test_a_mask_in_info_changes_neither_the_search_nor_its_windows(space, shown, options, tmp_path):
    def make():
        return Fixed(space, shown, info={"action_mask": [0, 1]})

    masked, plain = (from_gymnasium(make, horizon=10, action_mask=on) for on in (True, False))
    assert masked.observations == plain.observations
    ours, theirs = (jaxpoac.provable(env, **options).search for env in (masked, plain))
    assert ours.name == theirs.name

    shapes = jax.eval_shape(lambda key: theirs.policy(theirs.init(key)), jax.random.key(0))
    policy = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.5, leaf.dtype), shapes)
    jaxpoac.save_policy(policy, tmp_path / "plain.npz")
    carry = jaxpoac.load_policy(tmp_path / "plain.npz", masked).memory.first(
        {"observation": shown, "action_mask": [0, 1]}
    )
    np.testing.assert_array_equal(carry.window, policy.memory.first(shown))


def test_a_step_that_returns_nothing_is_refused():
    class Silent(Fixed):
        def step(self, action):
            pass

    with pytest.raises(InputError, match="five values, not None"):
        simulated_value(from_gymnasium(Silent, horizon=1), None, episodes=2)

"""Masks, wrappers and vector environments as users of other libraries write them."""

import dataclasses
import itertools
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, from_gymnasium
from jaxpoac.core.stored_spaces import space_from_json, space_to_json
from jaxpoac.envs.gymnasium.copies import Copies

gymnasium = pytest.importorskip("gymnasium")
spaces, wrappers = gymnasium.spaces, gymnasium.wrappers
Sync, Recorder = gymnasium.vector.SyncVectorEnv, wrappers.vector.RecordEpisodeStatistics
ALL, FIRST, SECOND = np.ones(4, bool), np.int8([1, 1]), np.int8([1, 1, 0])


class Dials(gymnasium.Env):
    """Shows the time, and lasts 2 or 4 steps. The second dial's best setting is barred."""

    observation_space, action_space = spaces.Discrete(5), spaces.MultiDiscrete([2, 3])

    def __init__(self, mask=None, actions=None):
        self.info = {} if mask is None else {"action_mask": mask}
        self.action_space = actions or self.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.total, self.length = 0, 0, self.np_random.choice([2, 4])
        return 0, self.info

    def step(self, action):
        first, second = action.values() if isinstance(action, dict) else action
        assert second < 2 and self.time < self.length
        self.time, self.total = self.time + 1, self.total + first + 2 * second
        over = self.time == self.length
        summary = {"summary": {"total": self.total}, "label": "text"} if over else {}
        return self.time, first + 2 * second, over, False, self.info | summary | {"t": self.time}


class AskedDials(Dials):
    def action_masks(self):
        return [True, True, True, True, False]


class Unknown(gymnasium.vector.VectorWrapper):
    """A user's wrapper, which may keep state for each copy."""

    def reset(self, *, seed=None, options=None):
        assert not options
        return super().reset(seed=seed)


def legal_at_first(source, **options):
    env = from_gymnasium(source, horizon=4, **options)
    with Copies(env, 4) as copies:
        legal = env.observation_space.legal(copies.reset(ALL, range(4)))
        # The environment checks the actions that fill in for the copies that sit out.
        copies.step(copies.allowed_actions(copies.reset(ALL)), np.arange(4) == 2)
    assert (legal == legal[0][None]).all()
    return legal[0].tolist()


PARTS = spaces.Discrete(2), spaces.Discrete(3)
MAKERS = {
    "method": lambda: wrappers.TimeLimit(AskedDials(), 4),
    "joined": lambda: Dials(np.concatenate([FIRST, SECOND])),
    "tuple": lambda: Dials((FIRST, SECOND)),
    "joint": lambda: Dials(np.outer(FIRST, SECOND).ravel()),
    "tuple space": lambda: Dials((FIRST, SECOND), spaces.Tuple(PARTS)),
    "dict space": lambda: Dials({"b": SECOND, "a": FIRST}, spaces.Dict(a=PARTS[0], b=PARTS[1])),
}


@pytest.mark.parametrize("name", MAKERS)
def test_every_form_of_mask_bars_the_same_actions(name):
    make, wanted = MAKERS[name], [b < 2 for _, b in itertools.product(range(2), range(3))]
    for source in make, Sync([make] * 4), wrappers.vector.DictInfoToList(Sync([make] * 4)):
        assert legal_at_first(source) == wanted
    assert not from_gymnasium(make, horizon=4, action_mask=False).observation_space.masked


def test_a_mask_in_the_observation_may_be_of_entries():
    def make():
        space = spaces.Dict(action_mask=spaces.MultiBinary(5), time=spaces.Discrete(5))
        mask = np.concatenate([FIRST, SECOND])
        return wrappers.TransformObservation(
            Dials(), lambda t: {"action_mask": mask, "time": t}, space
        )

    assert legal_at_first(make) == legal_at_first(Sync([make] * 4)) == [True, True, False] * 2


def test_a_mask_that_reads_two_ways_must_be_named():
    square = Dials(np.int8([1, 1, 1, 0]), spaces.MultiDiscrete([2, 2]))
    with pytest.raises(InputError, match="action_mask='joint' or action_mask='entries'"):
        from_gymnasium(square, horizon=4)
    assert legal_at_first(square, action_mask="joint") == [True, True, True, False]
    assert legal_at_first(square, action_mask="entries") == [True, False, True, False]


@pytest.mark.parametrize(
    ("env", "reading", "message"),
    [
        (Dials((SECOND, FIRST)), True, "is neither"),
        (AskedDials(), "joint", "is not 'joint'"),
        (AskedDials(), "each", "must be true, false, 'joint' or 'entries'"),
        (Dials(np.ones(60), spaces.MultiDiscrete([10] * 6)), True, "65,536 combinations at most"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(env, reading, message):
    with pytest.raises(InputError, match=message):
        from_gymnasium(env, horizon=4, action_mask=reading)


def test_a_stored_space_takes_the_masks_of_entries_joined_or_apart():
    own = from_gymnasium(AskedDials, horizon=4).observation_space
    space = space_from_json(space_to_json(own), "observations")
    for mask in (FIRST, SECOND), [1, 1, 1, 1, 0], (1, 1, 1, 1, 0):
        legal = space.legal({"observation": 0, "action_mask": mask})
        assert legal.tolist() == np.outer(FIRST, SECOND).ravel().tolist()


class Moments:
    def __init__(self):
        self.mean, self.var = 0.0, 1.0

    def update(self, values):
        self.mean += values.mean()


def own_normaliser(env):
    wrapper = gymnasium.Wrapper(env)
    wrapper.statistics = Moments()
    return wrapper


def pole():
    return gymnasium.make("CartPole-v1")


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.ClipReward(wrappers.NormalizeObservation(pole()), -1, 1),
        lambda: wrappers.NormalizeReward(pole()),
        lambda: own_normaliser(pole()),
        lambda: Sync(
            [pole, lambda: wrappers.NormalizeObservation(pole())], observation_mode="different"
        ),
        lambda: wrappers.vector.NormalizeObservation(gymnasium.make_vec("CartPole-v1", 2)),
        lambda: wrappers.vector.NormalizeReward(gymnasium.make_vec("CartPole-v1", 2)),
    ],
)
def test_running_statistics_are_refused(make):
    with pytest.raises(InputError, match=r"running statistics.*normalises .* by itself"):
        from_gymnasium(make())


def test_frozen_statistics_are_applied():
    env = wrappers.NormalizeObservation(pole())
    env.obs_rms.mean[:], env.update_running_mean = 5, False
    with Copies(from_gymnasium(wrappers.RecordEpisodeStatistics(env)), 1) as copies:
        np.testing.assert_allclose(copies.reset(ALL[:1], [3])[0], pole().reset(seed=3)[0] - 5)


class Pool(gymnasium.vector.VectorEnv, gymnasium.Env):
    """EnvPool's traits, and ALE's seeds. Copy i shows its time and lasts i + 2 steps."""

    __module__ = "envpool.mock"
    num_envs, lengths = 4, np.arange(4) + 2
    metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012
    single_observation_space = observation_space = spaces.Discrete(6)
    single_action_space = action_space = spaces.Discrete(2)

    def __init__(self, batch_size=4):
        self.config, self.times = {"max_episode_steps": 5, "batch_size": batch_size}, np.zeros(4)

    def __deepcopy__(self, memo):
        raise TypeError("It holds threads.")

    def reset(self, *, seed=None, options=None):
        assert seed is None or seed + 4 < 2**31
        chosen = (options or {}).get("reset_mask", ALL)
        self.times[chosen] = 0
        return self.times[chosen], {}

    def step(self, actions):
        self.times = np.where(self.times == self.lengths, 0, self.times + 1)
        return self.times.copy(), 1.0 * (self.times > 0), self.times == self.lengths, ~ALL, {}


class Clock(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        assert seed is None or seed < 2**31
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, 1.0, False, False, {}


def counter(mode):
    """As `Pool`, of ordinary environments."""
    makers = [lambda n=n: wrappers.TimeLimit(Clock(), n) for n in Pool.lengths.tolist()]
    return Sync(makers, autoreset_mode=mode)


def episodes(vector, horizon, steps=40):
    """Each copy's episodes, as lists of observations, and how many steps were idle."""
    played, idled = [[] for _ in ALL], 0
    with Copies(from_gymnasium(vector, horizon=horizon, info_names=()), 4) as copies:
        seen, again = copies.reset(ALL, [2**32 - 1] * 4), ALL
        for _ in range(steps):
            idle = copies.idle.copy()
            for number in np.flatnonzero(again & ~idle):
                played[number].append([seen[number]])
            seen, reward, terminated, truncated = copies.step(np.zeros(4, int), ALL)
            assert (reward == 1).all() and not (terminated | truncated)[idle].any()
            for number in np.flatnonzero(~idle):
                played[number][-1].append(seen[number])
            again, idled = terminated | truncated | idle | (seen == horizon), idled + idle.sum()
            seen = copies.reset(again)
    return played, idled


@pytest.mark.parametrize("horizon", [3, 5])
@pytest.mark.parametrize(
    ("make", "idles"),
    [
        (lambda: Recorder(counter("NextStep")), False),
        (lambda: Recorder(counter("SameStep")), False),
        (lambda: Recorder(counter("Disabled")), False),
        (lambda: Recorder(Pool()), False),
        (lambda: Recorder(Unknown(Pool())), True),
        (lambda: Recorder(Unknown(counter("NextStep"))), True),
    ],
)
def test_vectors_play_whole_episodes_and_record_their_lengths(make, idles, horizon, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", SimpleNamespace(__version__="1.2.9"))
    played, idled = episodes(vector := make(), horizon)
    assert (idled > 0) == idles
    for own, length in zip(played, Pool.lengths, strict=True):
        assert len(own) > 4 and own[:-1] == [[*range(min(length, horizon) + 1)]] * (len(own) - 1)
    if horizon == 5:
        ended = zip(played, Pool.lengths, strict=True)
        lengths = [n for own, n in ended for episode in own if episode[-1] == n]
        assert sorted(vector.length_queue) == sorted(vector.return_queue) == lengths


def test_a_vector_that_resets_in_the_same_step_loses_no_step():
    played, idled = episodes(Unknown(counter("SameStep")), 5, steps=12)
    assert not idled and played[1] == [[0, 1, 2, 3]] * 4


def test_a_pool_gives_its_time_limit_and_must_answer_for_every_copy(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", SimpleNamespace(__version__="1.0"))
    assert from_gymnasium(Pool()).horizon == 5 and episodes(Pool(), 5)[1] > 0
    with pytest.raises(InputError, match="only 2 of its 4 copies"):
        from_gymnasium(Pool(batch_size=2))


def test_gymnasiums_compiled_vector_records_the_episodes_that_were_played():
    vector, lengths, ended = Recorder(gymnasium.make_vec("CartPole-v1", 4)), np.zeros(4), []
    with Copies(from_gymnasium(vector), 4) as copies:
        copies.reset(ALL, range(4))
        for _ in range(40):
            idle = copies.idle.copy()
            over = copies.step(np.ones(4, int), ALL).terminated
            lengths += ~idle
            ended += lengths[over].tolist()
            lengths[over] = 0
            assert (np.abs(copies.reset(over | idle)[over | idle]) <= 0.05).all()
    assert list(vector.length_queue) == ended and len(ended) > 10


@pytest.mark.parametrize("kind", ["own", "subprocesses", "NextStep", "SameStep"])
def test_the_last_reward_is_shown_and_the_numbers_of_info_are_read(kind, monkeypatch):
    class Local(AskedDials):
        """Only this process knows of it."""

    spec = gymnasium.envs.registration.EnvSpec("Local-v0", Local, max_episode_steps=2)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    source, options = spec.id, {"subprocesses": 2 * (kind == "subprocesses")}
    if kind.endswith("Step"):
        source = Sync([lambda: gymnasium.make(spec.id)] * 4, autoreset_mode=kind)
        options["info_names"] = ["summary/total", "t"]
    env = from_gymnasium(source, observe_reward=True, **options)
    assert env.observation_space.masked and {"t"} <= {*env.info_names} <= {"summary/total", "t"}
    actions, seeds = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]), [1, 2, 3, 4]
    ends = np.array([np.random.default_rng(seed).choice([2, 4]) == 2 for seed in seeds])
    with Copies(dataclasses.replace(env, info_names=("summary/total", "t")), 4) as copies:
        assert not copies.reset(ALL, seeds)[1].any()
        for time in 1, 2:
            seen, paid = copies.step(actions, ALL).observation
            assert (seen["observation"] == time).all() and paid.tolist() == [0, 1, 2, 3]
        wanted = np.stack([np.where(ends, 2 * paid, np.nan), [2] * 4], axis=1)
        np.testing.assert_array_equal(copies.numbers(np.arange(4) > 0), wanted[1:])
        assert copies.reset(np.arange(4) == 2)[1].tolist() == [0, 1, 0, 3]
    assert ends.any() and not ends.all()


def test_load_shows_rewards_and_finds_the_names_of_an_episodes_summary():
    assert from_gymnasium(AskedDials, horizon=4).info_names == ("summary/total", "t")
    lake = jaxpoac.load("gymnasium:FrozenLake-v1", observe_reward=True)
    assert lake.observation_space.width == 17 and lake.info_names == ("prob",)


def test_ppo_learns_and_measures_rightly_on_copies_that_idle():
    vector, log = Unknown(Sync([AskedDials] * 8)), []
    env = from_gymnasium(vector, horizon=4, observe_reward=True, info_names=["summary/total", "t"])
    learner = jaxpoac.ppo(env, steps=12_000, batch=8, learning_rate=0.01)
    result = jaxpoac.run_gymnasium(learner, jax.random.key(0), callback=log.append)
    # Three steps on average, of 3 each. Counting an idle step as an episode would halve it.
    assert result.status == 0 and abs(result.estimate - 9) < 1
    assert log[-1]["measured_return"] == pytest.approx(3 * log[-1]["episode_length"])
    assert 0.7 < log[0]["env_steps"] / (8 * learner.collection.length) < 0.85
    for record in (record for record in log if "measured_return" in record):
        assert record["info/summary/total"] == pytest.approx(record["measured_return"])
        assert record["info/t"] == pytest.approx(record["episode_length"])

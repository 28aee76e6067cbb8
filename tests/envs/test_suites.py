"""Each suite's adapter, on a corridor in its manner. `benchmarks.suites` runs the real ones.

Action 1 moves on and pays 1, and the third move ends the episode. The time limit is 5 steps.
"""

import dataclasses
import sys
from types import ModuleType
from types import SimpleNamespace as Bag
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxpoac
from jaxpoac import InputError
from jaxpoac.envs.suites import table
from jaxpoac.runs.identity import identity
from jaxpoac.runs.methods import prepare
from jaxpoac.sweep.spec import read_spec, settings_of

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY = jax.random.key(0)


@struct.dataclass
class Now:
    cell: Any = 0
    time: Any = 0
    reward: Any = 0
    step_type: Any = 0
    observation: Any = None
    metrics: Any = None
    goal: Any = 3

    def moved(self, action):
        return self.replace(cell=self.cell + action, time=self.time + 1, reward=1.0 * action)

    over = done = terminated = property(lambda self: self.cell >= self.goal)
    discount = property(lambda self: 1.0 - self.over)
    info = property(lambda self: {"cell": self.cell})
    obs = property(lambda self: jnp.stack([self.cell, self.reward]))
    rewards = property(lambda self: jnp.stack([self.reward]))
    legal_action_mask = property(lambda self: jnp.stack([self.time != 1, True]))
    truncated = False

    def is_termination(self):
        return self.step_type == 2

    def is_truncation(self):
        return self.step_type == 1

    def last(self):
        return self.step_type > 0


def timed(now, limit, show):
    kind = jnp.where(now.over, 2, now.time >= limit)
    return now.replace(step_type=kind, observation=show(now))


def symbolic(now):
    """navix declares 9 values, and shows its player as 10, and a locked door's state as 254."""
    return jnp.array([[[10, now.cell, 254]]], jnp.uint8)


def categorical_first_person(now):
    return jnp.array([[[100, now.cell, -1]]])


def navix():
    def make(name, max_steps=5, observation_fn=symbolic):
        def reset(key):
            return timed(Now(), max_steps, observation_fn)

        def step(now, action):
            later = timed(now.moved(action), max_steps, observation_fn)
            return jax.tree.map(lambda a, b: jnp.where(now.last(), a, b), reset(None), later)

        spaces = {
            "action_space": Bag(n=2, shape=()),
            "observation_space": Bag(n=9, shape=(1, 1, 3)),
        }
        own = {"max_steps": max_steps, "observation_fn": observation_fn}
        return Bag(reset=reset, step=step, **spaces, **own)

    observations = ModuleType(__name__)
    vars(observations).update(symbolic=symbolic, categorical_first_person=categorical_first_person)
    return {"navix": Bag(registry=lambda: {"Hall": None}, make=make, observations=observations)}


def xminigrid():
    @struct.dataclass
    class Params:
        max_steps: int = 5
        ruleset: Any = 3

    def show(now):
        return jnp.array([[[12, now.cell]]], jnp.uint8)

    env = Bag(
        reset=lambda params, key: timed(Now(goal=params.ruleset), params.max_steps, show),
        step=lambda params, now, action: timed(now.moved(action), params.max_steps, show),
        num_actions=lambda params: 2,
        observation_shape=lambda params: (1, 1, 2),
    )
    rulesets = Bag(sample_ruleset=lambda key: jax.random.randint(key, (), 1, 3))
    module = Bag(
        registered_environments=lambda: ["Hall"],
        make=lambda name, **options: (env, Params().replace(**options)),
        registered_benchmarks=lambda: ["near"],
        load_benchmark={"near": rulesets}.get,
    )
    return {"xminigrid": module, "xminigrid.core.constants": Bag(NUM_TILES=13, NUM_COLORS=12)}


class Sight(NamedTuple):
    place: Any
    action_mask: Any


def jumanji():
    def make(name, time_limit=5):
        counts, mask = {
            "Grid": ([2, 3], [[0, 0, 1], [1, 0, 0]]),
            "Team": ([3, 4], np.eye(3)[1:]),
        }.get(name, (2, [name != "Trap"] * 2))

        def told(now):
            last = now.over | (now.time >= time_limit)
            seen = Sight({"cell": now.cell}, jnp.array(mask, bool))
            # The time limit passes for a true end.
            figures = {"reward": now.reward, "discount": 1.0 - last, "extras": now.info}
            return now, Bag(observation=seen, last=lambda: last, **figures)

        return Bag(
            reset=lambda key: told(Now()),
            step=lambda now, action: told(now.moved(action.max())),
            action_spec=Bag(num_values=np.array(counts), shape=np.shape(counts), dtype=jnp.int32),
            reward_spec=Bag(shape=(2,) * (name == "Rivals")),
            time_limit=time_limit,
        )

    names = {"Hall", "Grid", "Team", "Trap", "Rivals"}
    return {"jumanji": Bag(registered_environments=lambda: names, make=make)}


def craftax():
    @struct.dataclass
    class Params:
        max_timesteps: int = 5

    def is_terminal(now, params):
        return now.over | (now.time >= params.max_timesteps)

    def step_env(key, now, action, params):
        done = is_terminal(now := now.moved(action), params)
        return now.obs, now, now.reward, done, {"cell": now.cell * done, "discount": 1.0 - done}

    def make(name, auto_reset):
        assert not auto_reset
        print("Loading textures")
        return Bag(
            default_params=Params(),
            reset_env=lambda key, params: (Now().obs, Now()),
            step_env=step_env,
            is_terminal=is_terminal,
            action_space=lambda params: Bag(n=2, shape=()),
        )

    return {"craftax.craftax_env": Bag(make_craftax_env_from_name=make)}


def brax():
    def step(now, action):
        now = now.moved(action[0])
        now.metrics.update(cell=now.reward)
        return now

    env = Bag(reset=lambda key: Now(metrics={"cell": 0.0}), step=step, action_size=1)
    return {"brax.envs": Bag(_envs={"hall": None}, get_environment=lambda name: env)}


def pgx():
    @dataclasses.dataclass
    class Hall:
        goal: int = 3
        num_players: int = 1

        def init(self, key):
            return Now(observation=jnp.zeros(1), goal=self.goal)

        def step(self, now, action, key):
            return now.moved(action).replace(observation=now.observation + action)

    def make(name):
        return Hall(num_players=1 + (name == "duel"))

    return {"pgx": Bag(available_envs=lambda: ("hall", "duel"), make=make)}


@pytest.fixture(scope="module", autouse=True)
def stand_ins():
    with pytest.MonkeyPatch.context() as patch:
        for suite in (navix, xminigrid, jumanji, craftax, brax, pgx):
            for name, module in suite().items():
                patch.setitem(sys.modules, name, module)
        yield
    table._made.cache_clear()


def episode(env, moves):
    """The outcomes and the infos up to the first end, stacked."""
    (state, _), rows = env.reset(KEY), []
    for move in moves[: env.horizon]:
        action = np.full(env.action_space.blank().shape, move, env.action_space.blank().dtype)
        state, *row = env.play_with_info(KEY, state, action)
        rows.append(jax.device_get(row))
        if row[0].terminated or row[0].truncated:
            break
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


CRAFTAX = "craftax:Craftax-Classic-Symbolic-v1"
CELLS = {
    "navix:hall": lambda seen: seen[:, 0, 0, 1],
    "navix:Hall:observation_fn=categorical_first_person": lambda seen: seen[:, 0, 0, 1],
    "xminigrid:Hall": lambda seen: seen[:, 0, 0, 1],
    "jumanji:Hall": lambda seen: seen["place/cell"],
    CRAFTAX: lambda seen: seen[:, 0],
    "brax:hall": lambda seen: seen[:, 0],
    "pgx:hall:horizon=9": lambda seen: seen["observation"][:, 0],
}
LIMITED = ["navix:Hall", "xminigrid:Hall", "jumanji:Hall", CRAFTAX]


@pytest.mark.parametrize("name", CELLS)
def test_an_episode_ends_on_its_own_last_observation(name):
    env = jaxpoac.load(name)
    played, info = episode(env, [0, 1, 1, 1, 1])
    assert CELLS[name](played.observation).tolist() == [0, 1, 2, 3]
    assert played.reward.tolist() == [0, 1, 1, 1]
    assert played.terminated.tolist() == [False] * 3 + [True] and not played.truncated.any()
    assert jax.jit(env.observation_space.contains)(played.observation).all()
    reported = {} if name.startswith(("xminigrid", "pgx")) else {"cell": 3}
    assert {key: rows[-1] for key, rows in info.items()} == reported
    assert env.info_names == tuple(reported)


@pytest.mark.parametrize("name", LIMITED)
@pytest.mark.parametrize("horizon", [None, 7])
def test_the_time_limit_truncates_and_a_longer_horizon_raises_it(name, horizon):
    env = jaxpoac.load(name, horizon=horizon)
    played = episode(env, [0] * 9)[0]
    assert env.horizon == len(played.reward) == (horizon or 5)
    assert played.truncated[-1] and not played.terminated.any()


def test_achievements_are_reported_at_a_shorter_horizon(capsys):
    assert episode(jaxpoac.load(CRAFTAX, horizon=2), [1, 1])[1]["cell"].tolist() == [0, 2]
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "legal"),
    [
        ("Grid", {(0, 2), (1, 0)}),
        ("Team", {(1, 2)}),
        ("Trap", {(0,), (1,)}),
    ],
)
def test_jumanjis_masks_are_joint_or_by_agent_and_never_empty(name, legal):
    env = jaxpoac.load(f"jumanji:{name}")
    numbers = np.flatnonzero(env.observation_space.legal(env.reset(KEY)[1]))
    found = np.reshape(env.action_space.member(numbers), (len(numbers), -1))
    assert set(map(tuple, found.tolist())) == legal


def test_pgxs_mask_is_honoured_beside_the_reward():
    env = jaxpoac.load("pgx:hall:goal=9", horizon=3, observe_reward=True)
    played = jaxpoac.play(env, None, episodes=32)
    assert [set(step) for step in played.actions.T.tolist()] == [{0, 1}, {1}, {0, 1}]


def test_a_benchmark_draws_a_ruleset_for_each_episode():
    played = jaxpoac.play(jaxpoac.load("xminigrid:Hall:benchmark=near"), None, episodes=32)
    assert set(played.returns[played.terminated]) == {1, 2}


def test_brax_hides_coordinates_and_bounds_its_actions_under_strict_settings():
    with jax.enable_x64(True), jax.numpy_dtype_promotion("strict"):
        env = jaxpoac.load("brax:hall:hide=0..0")
        assert episode(env, [0.5, 0.25])[0].observation.tolist() == [[0.5], [0.25]]
    assert (env.horizon, env.action_space.low, env.action_space.high) == (1000, (-1,), (1,))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("navix:Hal", "Did you mean 'Hall'"),
        ("navix:Hall:observation_fn=symbolc", "Did you mean 'symbolic'"),
        ("navix:Hall:colour=3", "navix could not build Hall:colour=3.*colour"),
        ("navix:Hall:max_steps=4,horizon=6", "max_steps was set to 4"),
        ("navix:Hall:hide=1", "`hide` needs observations that are one real array"),
        ("brax:hall:hide=0..999999999", "hide lists coordinates"),
        ("brax:hall:horizon=0", "horizon must be"),
        ("jumanji:Rivals", "each of several agents"),
        ("pgx:duel", "for 2 players"),
        ("pgx:hall", "no time limit. Pass `horizon`"),
    ],
)
def test_bad_text_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        jaxpoac.load(name)


def test_a_missing_suite_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "navix", None)
    with pytest.raises(InputError, match="extra 'navix'"):
        jaxpoac.load("navix:Hall")


def test_a_sweep_gives_options_to_a_suite_and_its_learner_traces():
    cases = [{"env": "navix:hall", "task.max_steps": 6}, {"env": "NAVIX:Hall:max_steps=6"}]
    spec = read_spec({"method": "ppo", "memory": 0, "case": cases})
    first, second = (prepare(settings_of(point, 0, spec.folder)) for point in spec.points)
    assert first.env.horizon == 6 and identity(first) == identity(second)
    assert jax.tree.structure(first.env) == jax.tree.structure(second.env)
    record = jax.eval_shape(lambda: first.learner.step(first.learner.init(KEY))[1])
    assert "info/cell" in record.figures()


def test_the_locked_door_of_navix_gets_the_code_for_locked():
    seen = jaxpoac.play(jaxpoac.load("navix:Hall"), None, episodes=2).observations
    assert seen[0, 0].tolist() == [[[10, 0, 2]]]

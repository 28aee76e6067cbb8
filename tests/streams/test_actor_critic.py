"""The actor-critic, on tasks small enough to have closed forms."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxpoac
from jaxpoac import InputError, Status
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Box
from jaxpoac.runs.costs import state_shapes, tree_bytes

KEY, DELAY = jax.random.key(0), 12


def reset(key):
    cue = jax.random.randint(key, (), 0, 2)
    return (cue, jnp.int32(0)), cue


def step(prize, shown, key, state, action):
    """A cue, a corridor in which only actions 0 and 1 are legal, and a prize for naming it."""
    cue, time = state
    reward = jnp.where(time == DELAY, prize * (action == 2 + cue), 0.0)
    return (cue, time + 1), jnp.where(time + 1 == DELAY, shown, 2), reward, time == DELAY


def legal(observation):
    return jnp.array([[1, 1, 0, 0]] * 3 + [[0, 0, 1, 1], [0, 0, 0, 0]], bool)[observation]


def corridor(prize=1.0, shown=3, **more):
    bound = jax.tree_util.Partial(step, jnp.float32(prize), jnp.int32(shown))
    sizes = {"horizon": 40, "actions": 4, "observations": 5, "discount": 0.99} | more
    return jaxpoac.make_env(reset, bound, action_mask=legal, **sizes)


def learner_for(env, **more):
    return jaxpoac.actor_critic(env, **{"steps": 20_000, "batch": 16} | more)


def finish(learner, key=KEY):
    return learner.result(learner.advance(learner.init(key), learner.rounds))


@pytest.fixture(scope="module")
def result():
    return finish(learner_for(corridor()))


def test_it_remembers_a_cue_and_measures_what_it_returns(result):
    best = 0.99**DELAY
    assert (result.status, result.algorithm) == (Status.OK, "actor-critic")
    assert result.estimate == pytest.approx(best) and result.interval[0] <= best + 1e-6
    assert 19_000 < result.env_steps == result.history.env_steps[-1] <= 20_000
    early, late = np.array_split(result.history.measured_return[:32], 8)[::7]
    assert np.nanmean(early) < 0.8 < np.nanmean(late)


@pytest.mark.parametrize("prize", [2.0**-40, 2.0**40])
def test_scaling_the_rewards_changes_nothing(result, prize):
    scaled = finish(learner_for(corridor(prize)))
    jax.tree.map(np.testing.assert_array_equal, scaled.policy, result.policy)
    assert scaled.estimate == pytest.approx(prize * result.estimate)


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"prize": np.nan}, Status.NONFINITE_REWARD),
        ({"shown": 9}, Status.INVALID_OBSERVATION),
        ({"shown": 4}, Status.NO_LEGAL_ACTION),
    ],
)
def test_a_faulty_environment_ends_in_a_status(settings, status):
    failed = finish(learner_for(corridor(**settings)))
    assert (failed.status, failed.env_steps) == (status, 16 * 32)


def test_a_nan_in_training_leaves_the_last_policy_to_be_measured():
    learner = learner_for(corridor())
    search = dataclasses.replace(learner.search, optimism=jnp.float32(np.nan))
    failed = finish(dataclasses.replace(learner, search=search))
    assert failed.status == Status.NONFINITE_ESTIMATE and 0 <= failed.estimate < 0.8


def test_a_saved_policy_acts_in_the_users_loop(result, tmp_path):
    jaxpoac.save_policy(result.policy, tmp_path / "policy.npz")
    with pytest.raises(InputError, match="action_mask"):
        jaxpoac.load_policy(tmp_path / "policy.npz")
    policy = jaxpoac.load_policy(tmp_path / "policy.npz", corridor())
    jax.tree.map(np.testing.assert_array_equal, policy, result.policy)
    advance = jax.jit(policy.memory.advance)
    for cue in (0, 1):
        carry = policy.memory.first(cue)
        for time in range(DELAY):
            action = policy.act(KEY, time, carry)
            assert action < 2
            carry = advance(carry, action, 3 if time + 1 == DELAY else 2)
        assert policy.act(KEY, DELAY, carry) == 2 + cue


def test_tell_reaches_the_state_that_step_does():
    learner = learner_for(corridor())
    state = learner.advance(learner.init(KEY), 2)
    request, _, stretch = jax.jit(learner._collect)(state)
    played = stretch.steps
    _, action, _ = request.act(0, request.cursor, played.observation[0], request.ended)
    assert (action == played.action[0]).all()
    arrays, flags = (
        (played.observation, played.action, played.reward),
        played.ended & ~played.truncated,
    )
    told, stepped = learner.tell(state, *arrays, terminated=flags[1:])[0], learner.advance(state, 1)
    for part in ("search", "cursor", "earned", "history"):
        pair = (jax.tree.leaves(getattr(one, part)) for one in (told, stepped))
        for first, second in zip(*pair, strict=True):
            np.testing.assert_allclose(first, second, atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match=r"actions\[0, 0\] is not an action that was allowed"):
        learner.tell(
            state, played.observation, 3 - played.action, played.reward, terminated=flags[1:]
        )


def test_its_state_grows_with_neither_the_horizon_nor_the_budget():
    def size(horizon, steps):
        state = state_shapes(jaxpoac.actor_critic(corridor(horizon=horizon), steps=steps))
        return tree_bytes(state._replace(history=None))

    assert size(20, 100_000) == size(100_000, 50_000_000)


def test_wide_observations_are_traced_through_a_sketch_and_not_predicted():
    learner = learner_for(corridor(observations=300))
    state = state_shapes(learner)
    wider = state_shapes(learner_for(corridor(observations=900)))
    assert wider.search.scaler.mean.size - state.search.scaler.mean.size == 600
    assert learner.search.network.predicted == 0
    assert tree_bytes(jax.eval_shape(learner.step, state)[0]) == tree_bytes(state)


def test_it_lowers_for_accelerators_under_vmap():
    learner = learner_for(corridor())
    export = jax.export.export(
        jax.jit(jax.vmap(lambda key: learner.run(key).estimate)), platforms=["cuda", "tpu"]
    )
    lines = export(jax.random.split(KEY, 2)).mlir_module().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


@pytest.mark.usefixtures("quick_compilation")
class TestOtherParts:
    small = {"actor": nn.Dense(16), "optimizer": optax.adam(0.02)}  # noqa: RUF012

    def test_a_cell_learns_through_time_what_no_input_shows(self, tmp_path):
        """The reward is for repeating the last observation but one."""

        def again(key, state, action):
            seen = jax.random.randint(key, (), 0, 2)
            return (state[1], seen), seen, 1.0 * (action == state[0])

        env = jaxpoac.make_env(
            lambda key: ((jnp.int32(0),) * 2, 0), again, horizon=8, actions=2, observations=2
        )
        nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
        cell = nnx.GRUCell(2, 8, rngs=nnx.Rngs(0))
        result = finish(learner_for(env, memory=cell, **self.small))
        assert result.estimate == 8
        jaxpoac.save_policy(result.policy, tmp_path / "policy.npz")
        with pytest.raises(InputError, match="own memory"):
            jaxpoac.load_policy(tmp_path / "policy.npz", actor=self.small["actor"])
        policy = jaxpoac.load_policy(
            tmp_path / "policy.npz", actor=self.small["actor"], memory=cell
        )
        jax.tree.map(np.testing.assert_array_equal, policy, result.policy)

    def test_real_actions_stay_in_bounds_and_find_the_best(self):
        def aim(key, state, action):
            inside = (action >= 2).all() & (action <= 6).all()
            return (
                state,
                0,
                jnp.where(inside, -((action - jnp.array([3.0, 9.0])) ** 2).sum(), jnp.nan),
            )

        env = jaxpoac.make_env(
            lambda key: (0, 0), aim, horizon=2, actions=Box((2,), (2.0,), (6.0,)), observations=1
        )
        assert finish(learner_for(env, memory=0, **self.small)).estimate == pytest.approx(
            -18, abs=0.3
        )

    def test_several_discrete_actions_with_a_users_memory(self):
        class Clock:
            def first(self, observation):
                return {"odd": False}

            def advance(self, carry, action, observation):
                return {"odd": ~carry["odd"]}

        def match(key, time, action):
            return time + 1, 0, 1.0 * (action == jnp.array([7, time % 2])).sum()

        actions = MultiDiscrete((3, 2), (5, 0), (2,))
        env = jaxpoac.make_env(
            lambda key: (0, 0), match, horizon=4, actions=actions, observations=1
        )
        assert finish(learner_for(env, memory=Clock(), **self.small)).estimate == 8

    def test_gymnasium(self):
        lake = pytest.importorskip("gymnasium").make(
            "FrozenLake-v1", desc=["SF", "HG"], is_slippery=False
        )
        learner = learner_for(
            jaxpoac.from_gymnasium(lake, horizon=5, discount=0.9),
            steps=10_000,
            memory=0,
            **self.small,
        )
        assert jaxpoac.run_gymnasium(learner, KEY).estimate == pytest.approx(0.9)


class Growing:
    def first(self, observation):
        return jnp.zeros(1)

    def advance(self, carry, action, observation):
        return jnp.zeros(2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": Growing()}, r"memory.advance must keep.*float32\[1\] into float32\[2\]"),
        ({"memory": None}, "memory.first failed"),
        ({"memory": "trace"}, "Did you mean 'traces'"),
        ({"memory": ("traces", nn.Dense(3))}, "as a recurrent cell with"),
        ({"actor": nn.DenseGeneral((2, 2))}, "must return a vector"),
        ({"actor": "mlp"}, "Linen or NNX"),
        ({"optimizer": optax.adam}, "optimizer must be"),
        ({"batch": 10}, "multiple of 4"),
    ],
)
def test_a_part_of_the_wrong_shape_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        learner_for(corridor(), **settings)

"""The actor-critic, on tasks small enough to have closed forms."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxpoac
from jaxpoac import InputError, Status
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.pytrees import tree_bytes
from jaxpoac.networks.policy import with_first_head
from jaxpoac.runs.costs import state_shapes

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
    failed = finish(learner_for(corridor(), learning_rate=1e38))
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
    request, played = learner.ask(state), jax.jit(learner._collect)(state).steps
    _, action, _ = request.act(0, request.cursor, played.observation[0], request.ended)
    assert (action == played.action[0]).all()
    arrays, flags = (
        (played.observation, played.action, played.reward),
        played.ended & ~played.truncated,
    )
    told, stepped = learner.tell(state, *arrays, terminated=flags[1:])[0], learner.advance(state, 1)
    pair = ((one.search, one.collection[1:], one.history) for one in (told, stepped))
    for first, second in zip(*map(jax.tree.leaves, pair), strict=True):
        np.testing.assert_allclose(first, second, atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match=r"actions\[0, 0\] is not an action that was allowed"):
        learner.tell(
            state, played.observation, 3 - played.action, played.reward, terminated=flags[1:]
        )


def test_its_state_grows_with_neither_the_budget_nor_the_horizon_past_its_reach():
    def size(horizon, steps):
        state = state_shapes(jaxpoac.actor_critic(corridor(horizon=horizon), steps=steps))
        return tree_bytes(state._replace(history=None))

    assert size(1024, 100_000) == size(100_000, 50_000_000)


def test_states_can_be_mapped_in_batches():
    learner, keys = learner_for(corridor()), jax.random.split(KEY, 4)
    states = jax.eval_shape(lambda: jax.lax.map(learner.init, keys, batch_size=2))
    assert states.round.shape == (4,)


def test_wide_observations_are_traced_through_a_sketch_and_not_predicted():
    learner = learner_for(corridor(observations=300))
    state = state_shapes(learner)
    wider = state_shapes(learner_for(corridor(observations=900)))
    assert wider.search.scaler.mean.size - state.search.scaler.mean.size == 600
    assert learner.search.network.predicted == 0
    assert tree_bytes(jax.eval_shape(learner.step, state)[0]) == tree_bytes(state)


def test_it_lowers_for_accelerators_under_vmap_at_the_users_precision():
    learner = learner_for(corridor())
    export = jax.export.export(
        jax.jit(jax.vmap(lambda key: learner.run(key).estimate)), platforms=["cuda", "tpu"]
    )
    with jax.default_matmul_precision("tensorfloat32"):
        lines = export(jax.random.split(KEY, 2)).mlir_module().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert all("HIGHEST" in line or "HIGH," in line for line in products)
    # A minibatch's 128 steps meet the trunk's 128 units, and the rare rewards have 64 classes.
    trunk = [line for line in products if "x128x128xf32>, tensor<2x128x128xf32>" in line]
    assert any("HIGH," in line for line in trunk)
    rare = [line for line in products if "x132x64xf32" in line]
    assert rare and all("HIGHEST" in line for line in rare)


def test_the_gradient_steps_and_their_size_follow_the_batch_unless_they_are_set():
    def chosen(**settings):
        search = learner_for(corridor(), steps=10**8, **settings).search
        return search.sizes.minibatches, pytest.approx(float(search.optimizer.learning_rate))

    assert chosen(batch=16) == chosen(batch=64) == (4, 0.002)
    assert chosen(batch=1024) == (16, 0.004) and chosen(batch=260)[0] == 4
    assert chosen(batch=1024, minibatches=4, learning_rate=0.002) == (4, 0.002)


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

    def test_a_bonus_and_a_memory_with_parameters_from_outside_both_train(self):
        """The last of three actions pays only after two zeros, and only if it names the cue."""

        class Deep:
            def init(self, key):
                return 0

            def update(self, rounds, key, batch):
                return rounds + 1, 1.0 * (batch.next_observation == 2)

        class Sum(nn.Module):
            def setup(self):
                self.write = nn.Dense(4)

            @nn.nowrap
            def initialize_carry(self, key, shape):
                return jnp.zeros(4)

            def __call__(self, carry, inputs):
                carry += self.write(inputs)
                return carry, jnp.tanh(carry / 4)

        def deeper(key, state, action):
            (cue, depth), last = state, state[1] == 2
            alive = (depth >= 0) & (action == jnp.where(last, 1 + cue, 0))
            return (cue, jnp.where(alive, depth + 1, -1)), 3 - alive, 1.0 * (last & alive)

        env = jaxpoac.make_env(reset, deeper, horizon=3, actions=3, observations=4)
        learner = learner_for(env, steps=60_000, memory=Sum(), bonus=Deep(), optimism=10, width=16)
        first = learner.init(KEY)
        state = learner.advance(first, learner.rounds)
        assert state.search.exploration.bonus > 0.7 * learner.budget.learning_rounds
        kernels = [
            own.search.variables["cell"]["params"]["write"]["kernel"] for own in (first, state)
        ]
        assert np.abs(kernels[0] - kernels[1]).max() > 0.01 and learner.result(state).estimate == 1

    def test_an_image_passes_the_encoder_before_the_memory(self, tmp_path):
        """Only the first frame shows which side pays."""

        def flash(key):
            cue = jax.random.randint(key, (), 0, 2)
            return cue, jnp.zeros((6, 6, 1)).at[2, 1 + 3 * cue].set(200)

        def dark(key, cue, action):
            return cue, jnp.zeros((6, 6, 1)), 1.0 * (action == cue)

        env = jaxpoac.make_env(flash, dark, horizon=3, actions=2, observations=(6, 6, 1))
        result = finish(learner_for(env, steps=12_000, width=16))
        assert result.estimate == 3 and result.policy.parts.encoder == "conv"
        jaxpoac.save_policy(result.policy, tmp_path / "policy.npz")
        loaded = jaxpoac.load_policy(tmp_path / "policy.npz")
        jax.tree.map(np.testing.assert_array_equal, loaded, result.policy)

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
        ({"memory": object()}, "memory.first failed"),
        ({"losses": [lambda outputs: 0]}, "losses failed"),
        ({"memory": "trace"}, "Did you mean 'traces'"),
        ({"memory": ("traces", nn.Dense(3))}, "as a recurrent cell with"),
        ({"actor": nn.DenseGeneral((2, 2))}, "must return a vector"),
        ({"actor": "mlp"}, "Linen or NNX"),
        ({"optimizer": optax.adam}, "optimizer must be"),
        ({"batch": 3}, "batch must be"),
        ({"minibatches": 32}, "`minibatches` is 32, and must divide `batch`"),
        ({"minibatches": 3, "memory": 0}, "must divide a round's 512 steps"),
        ({"gamma": 1.5}, "`gamma` must be a number from 0 to 1"),
        ({"clip_eps": 0}, "`clip_eps` must be a number above 0"),
        ({"learning_rate": np.nan}, "`learning_rate` must be"),
        ({"learning_rate": "0.1"}, "`learning_rate` must be one number"),
        ({"learning_rate": 0.1, "optimizer": optax.sgd(1)}, "no effect with `optimizer`"),
        ({"epochs": 0}, "`epochs` must be a whole number"),
        ({"entropy": 0.1}, "Did you mean 'entropy_coef'"),
        ({"encoder": "conv"}, "needs an image"),
        ({"encoder": nn.Embed(5, 2), "counts": True}, "needs two discrete parts"),
        ({"reach": 60_000, "batch": 1024, "steps": 10**7}, "Lower `reach`"),
        ({"reach": 8, "attention": False}, "`reach` has no effect"),
        ({"step_embedding": True, "attention": False}, "needs attention"),
        ({"step_embedding": True, "actor": nn.Dense(4)}, "the default `actor`"),
        ({"step_embedding": True, "reach": 60_000, "width": 4096}, "embedding.*Lower `reach`"),
        ({"bonus": object()}, "bonus failed"),
        ({"losses": [3]}, "list of functions"),
        ({"actor": nn.Dropout(0.5, deterministic=False)}, "state or noise"),
        ({"actor": nn.BatchNorm(use_running_average=False)}, "state or noise"),
    ],
)
def test_a_part_of_the_wrong_shape_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        learner_for(corridor(), **settings)


@pytest.mark.parametrize("build", [jaxpoac.ppo, jaxpoac.provable])
@pytest.mark.parametrize("layer", ["BatchNorm", "Dropout"])
def test_an_nnx_layer_with_state_or_noise_is_refused_unless_it_is_in_evaluation_mode(build, layer):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    env = jaxpoac.outside_env(horizon=2, actions=2, observations=(2,))
    actor = getattr(nnx, layer)(2 if layer == "BatchNorm" else 0.5, rngs=nnx.Rngs(0))
    actor = nnx.Sequential(nnx.Linear(2, 2, rngs=nnx.Rngs(0)), actor)
    with pytest.raises(InputError, match="state or noise"):
        build(env, memory=0, actor=actor)
    actor.eval()
    assert build(env, memory=0, actor=actor).rounds


def test_a_run_starts_from_a_policy_of_the_same_spaces_and_parts(result):
    learner = learner_for(corridor())
    started = learner.result(learner.init(KEY, policy=result.policy)).policy
    jax.tree.map(np.testing.assert_array_equal, started.variables, with_first_head(result.policy))
    for other, message in [
        (learner_for(corridor(observations=6)), "has observations Discrete"),
        (learner_for(corridor(), width=8), "has width 128, but this learner has 8"),
        (jaxpoac.ppo(corridor()), "has memory traces, but this learner has gru"),
        (jaxpoac.ucbvi(corridor()), "Only `actor_critic` and `ppo`"),
    ]:
        with pytest.raises(InputError, match=message):
            other.run(KEY, policy=result.policy)


def test_a_round_keeps_its_dtypes_under_strict_promotion_with_every_part():
    env = jaxpoac.make_env(
        lambda key: (0, (0, 0)),
        lambda key, state, action: (state, (action[0], action[1]), jnp.float32(1)),
        horizon=4,
        actions=MultiDiscrete((3, 3), (0, 0), (2,)),
        observations={0: 3, 1: 3},
    )
    with jax.enable_x64(), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        learner = learner_for(env, memory="traces+lstm", attention=True, records=True, counts=True)
        state = jax.eval_shape(learner.init, KEY)
        assert jax.tree.leaves(jax.eval_shape(learner.step, state)[0]) == jax.tree.leaves(state)

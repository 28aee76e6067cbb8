"""What users of Flax and Optax expect to work, for every kind of actor."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import serialization

import jaxpoac
from jaxpoac import InputError, Population
from jaxpoac.core.pytrees import named_leaves, pytree_dataclass, stack, take
from jaxpoac.learn.provable.features.optimizers import ByStep
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.networks.nnx import as_linen
from jaxpoac.networks.populations import checked_population

pytestmark = pytest.mark.usefixtures("quick_compilation")
ENV = jaxpoac.load("rich-lock:horizon=2,actions=2,dimensions=3")
KEY = jax.random.key(0)
PARTITIONED = nn.with_partitioning(nn.initializers.lecun_normal(), (None, None))


class Boxed(nn.Module):
    """One variable has slashes in its name, and another is in a box."""

    @nn.compact
    def __call__(self, inputs):
        return nn.WeightNorm(nn.Dense(2))(nn.Dense(4, kernel_init=PARTITIONED)(inputs))


def linear(outputs=2, seed=0):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    return nnx.Linear(3, outputs, rngs=nnx.Rngs(seed))


def filled(shapes):
    """Random leaves of these shapes, with nothing compiled."""
    rng = np.random.default_rng(0)

    def fill(leaf):
        if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return jax.random.wrap_key_data(rng.integers(99, size=(*leaf.shape, 2), dtype="uint32"))
        return rng.uniform(1, 2, leaf.shape).astype(leaf.dtype)

    return jax.tree.map(fill, shapes)


def assert_same(found, wanted):
    def compare(one, other):
        assert one.dtype == other.dtype
        if jax.dtypes.issubdtype(one.dtype, jax.dtypes.prng_key):
            one, other = jax.random.key_data(one), jax.random.key_data(other)
        np.testing.assert_array_equal(one, other)

    jax.tree.map(compare, found, wanted)


@pytest.mark.parametrize(
    ("build", "parts"),
    [
        (jaxpoac.provable, {"actor": Boxed()}),
        (jaxpoac.provable, {"actor": linear()}),
        (
            jaxpoac.actor_critic,
            {"actor": Boxed(), "memory": nn.GRUCell(4, kernel_init=PARTITIONED)},
        ),
    ],
)
def test_any_module_trains_saves_and_loads(build, parts, tmp_path):
    policy = filled(jax.eval_shape(build(ENV, steps=50_000, **parts).run, KEY).policy)
    jaxpoac.save_policy(policy, tmp_path / "policy.npz")
    assert_same(jaxpoac.load_policy(tmp_path / "policy.npz", **parts), policy)
    with pytest.raises(InputError, match=r"'Boxed' module|'Linear' module|own actor"):
        jaxpoac.load_policy(tmp_path / "policy.npz")


@pytree_dataclass
class World:
    """A simulator's state that Flax does not know, with a key in it."""

    key: jax.Array


def world():
    return jaxpoac.make_env(
        lambda key: (World(jax.random.key(7)), 0),
        lambda key, state, action: (state, 0, 1.0 * action),
        horizon=2,
        actions=2,
        observations=1,
    )


def tiger(build, **settings):
    return build(jaxpoac.load("tiger", horizon=2), memory=1, steps=3000, **settings)


LEARNERS = {
    "linear": lambda: tiger(jaxpoac.provable),
    "mixture": lambda: tiger(jaxpoac.ucbvi, output="mixture"),
    "decodable": lambda: tiger(jaxpoac.disprovable),
    "lqg": lambda: jaxpoac.provable(jaxpoac.load("lqg", horizon=2), memory=1, steps=9000),
    "actor": lambda: jaxpoac.provable(ENV, actor=Boxed(), optimizer=optax.contrib.muon(0.1)),
    "streams": lambda: jaxpoac.actor_critic(world(), memory=nn.GRUCell(2)),
}


@pytest.mark.parametrize("key", [KEY, jax.random.PRNGKey(0)], ids=["typed", "legacy"])
@pytest.mark.parametrize("name", LEARNERS)
def test_a_state_passes_through_flax(name, key):
    template = jax.eval_shape(LEARNERS[name]().init, key)
    state = filled(template)
    assert_same(serialization.from_bytes(template, serialization.to_bytes(state)), state)


def test_a_restored_run_goes_on_as_it_would_have():
    learner = tiger(jaxpoac.ucbvi)
    state, _ = learner.step(learner.init(KEY))
    stored = serialization.to_bytes({"state": state})
    restored = serialization.from_bytes({"state": learner.init(jax.random.key(1))}, stored)
    assert_same(learner.step(restored["state"]), learner.step(state))

    other = jax.eval_shape(tiger(jaxpoac.ucbvi, output="mixture").init, KEY)
    with pytest.raises(InputError, match=r"another layout.*kept/"):
        serialization.from_bytes({"state": other}, stored)


@pytest.mark.parametrize(
    "optimizer",
    [optax.contrib.muon(0.1), optax.chain(optax.clip_by_global_norm(1), optax.sgd(1))],
)
def test_each_step_is_optimised_as_if_it_were_alone(optimizer):
    params, gradient = filled([{"kernel": np.zeros((2, 3, 4), np.float32)}] * 2)
    stacked = ByStep(optimizer)

    @jax.jit
    def alone(params, gradient):
        return optimizer.update(gradient, optimizer.init(params), params)[0]["kernel"]

    @jax.jit
    def together(params, gradient):
        state = stacked.init(params)
        return stacked.update(gradient, state, params, losses=jnp.zeros(2), loss_at=None)[0]

    wanted = [alone(take(params, step), take(gradient, step)) for step in range(2)]
    np.testing.assert_allclose(together(params, gradient)["kernel"], wanted, atol=1e-4)


def test_a_round_trains_an_nnx_actor_with_accumulated_steps_on_each_steps_own_loss():
    def update(gradient, worst, params, *, value, grad, value_fn):
        assert {leaf.shape for leaf in jax.tree.leaves(params)} == {(3, 2), (2,)}
        return gradient, jnp.maximum(worst, jnp.abs(value_fn(params) - value))

    spy = optax.GradientTransformationExtraArgs(lambda _: jnp.float32(-1), update)
    actor, optimizer = linear(), optax.MultiSteps(optax.chain(spy, optax.sgd(0.1)), 4)
    learner = jaxpoac.provable(
        ENV, steps=2000, actor=actor, optimizer=optimizer, features=linear(4)
    )
    first = learner.init(KEY)
    before, after = first.search.trainee, learner.step(first)[0].search.trainee
    kernels = [trainee.variables["params"]["kernel.value"] for trainee in (before, after)]
    np.testing.assert_array_equal(kernels[0], [actor.kernel[...]] * 2)
    assert (kernels[0] != kernels[1]).any(axis=(1, 2)).all()
    assert after.optimizer_state.gradient_step.tolist() == [12, 12]
    np.testing.assert_allclose(after.optimizer_state.inner_opt_state[0], 0, atol=1e-5)


def test_the_actor_critic_passes_the_loss_through_accumulated_steps():
    inner = optax.chain(optax.adam(0.1), optax.contrib.reduce_on_plateau())
    learner = jaxpoac.actor_critic(ENV, optimizer=optax.MultiSteps(inner, 2))
    state, _ = jax.eval_shape(learner.step, jax.eval_shape(learner.init, KEY))
    assert "search/optimizer_state/mini_step" in named_leaves(state)


def test_nnx_features_and_populations_give_their_modules_outputs():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    members, windows = [linear(seed=seed) for seed in range(2)], filled(np.zeros((2, 5, 3), "f"))
    variables = stack(*(nnx.state(member, nnx.Param) for member in members))
    population = checked_population(
        "policies", Population(linear(seed=9), variables), VectorWindows((3,), 2, 0), 2
    )
    wanted = [member(windows) for member in members]
    np.testing.assert_allclose(population.outputs(windows), wanted, atol=1e-5)
    features = jaxpoac.provable(ENV, features=members[1]).search.features
    np.testing.assert_allclose(features(windows[0, 0]), wanted[1][0, 0], atol=1e-5)


def test_an_nnx_module_shares_compilations_until_it_changes():
    module = linear()
    before = as_linen(module)
    assert before == as_linen(module)
    module.bias[...] += 1
    assert before != as_linen(module)
    assert not before.init(KEY, jnp.zeros(3))["params"]["bias.value"].any()

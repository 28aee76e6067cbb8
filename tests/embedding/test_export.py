"""Every kind of policy gives the chance of its actions, and acts the same once exported."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import exact
from jaxpoac.core.pytrees import take
from jaxpoac.core.spaces import Box, Discrete
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.memory.windows import Windows
from jaxpoac.networks.actors import ActorPolicy
from jaxpoac.policies.base import Mixture, spaces_of
from jaxpoac.policies.gains import LinearPolicy
from jaxpoac.policies.quantised import QuantisedPolicy
from jaxpoac.policies.tables import StationaryPolicy, TablePolicy
from jaxpoac.policies.translated import translated
from jaxpoac.policies.uniform import UniformPolicy

pytestmark = pytest.mark.usefixtures("quick_compilation")
RNG, WINDOWS = np.random.default_rng(0), Windows(2, 3, 1)
PROBS, NOISE = np.float32(RNG.dirichlet([1, 1, 1], (2, 4, 12))), np.float32(RNG.normal(size=999))
TIGER = jaxpoac.load("tiger", horizon=4)
MASKED = jaxpoac.outside_env(
    horizon=4, actions=3, observations=2, action_mask=lambda seen: jnp.arange(3) != seen
)


def noise(*shape):
    return np.resize(NOISE, shape)


def network(env, greedy=False):
    learner = jaxpoac.actor_critic(env, steps=8000, batch=8, width=4)
    shapes = jax.eval_shape(lambda: learner.search.policy(learner.search.init(jax.random.key(0))))
    policy = jax.tree.map(lambda own: (0.2 + noise(*own.shape) / 9).astype(own.dtype), shapes)
    return dataclasses.replace(policy, greedy=np.bool_(greedy))


def graph():
    return exact.families.family_of(TIGER).optimal_policy(1.0)[1]


KINDS = {
    "table": lambda: TablePolicy(PROBS[0], WINDOWS),
    "stationary": lambda: StationaryPolicy(PROBS[0, 0], WINDOWS),
    "masked": lambda: translated(
        TablePolicy(PROBS[0], WINDOWS), MASKED.observation_space, Discrete(3)
    ),
    "uniform": lambda: UniformPolicy(Discrete(3), MASKED.observation_space),
    "graph": graph,
    "belief": lambda: exact.solve(TIGER, precision=5).policy,
    "quantised": lambda: QuantisedPolicy(graph(), noise(2, 1), np.float32([[0], [1]]), Box((2,))),
    "actor": lambda: ActorPolicy(
        {"params": {"kernel": noise(4, 7, 3)}},
        None,
        nn.Dense(3, use_bias=False),
        *(VectorWindows((2,), 3, 1), 4, False),
    ),
    "network": lambda: network(MASKED),
    "gains": lambda: LinearPolicy(noise(4, 1, 3), np.float32([0.5]), VectorWindows((1,), (1,), 1)),
}
built = functools.cache(lambda kind: KINDS[kind]())


def observations(policy):
    space = spaces_of(policy)[0]
    return np.int32([0, 1, 1, 1]) if space.count else noise(4, *space.shape)


def many(carry, count):
    return jax.tree.map(lambda leaf: jnp.repeat(jnp.asarray(leaf)[None], count, axis=0), carry)


@pytest.mark.parametrize("kind", [*KINDS][:-1])
def test_log_prob_is_how_often_each_action_is_taken(kind):
    seen = observations(policy := built(kind))
    carry = jax.jit(lambda own: own.advance(own.first(seen[0]), jnp.int32(0), seen[1]))(
        policy.memory
    )
    taken = policy.act(jax.random.key(0), 1, many(carry, 4000))
    chances = np.exp(policy.log_prob(1, many(carry, 4), jnp.arange(4)))
    np.testing.assert_allclose(np.bincount(taken, minlength=4) / 4000, chances, atol=0.03)
    assert chances.sum() == pytest.approx(1) and policy.log_prob(1, carry, taken[0]).shape == ()


def test_the_log_prob_of_real_actions_is_a_density_or_a_certainty():
    real = jaxpoac.outside_env(horizon=4, actions=(1,), observations=(1,))
    grid, seen = np.float32(np.sinh(np.linspace(-7, 7, 2001)))[:, None], noise(1)
    for policy in built("gains"), network(real), UniformPolicy(Box((1,), (-2,), (3,)), Box((1,))):
        density = np.exp(policy.log_prob(0, many(policy.memory.first(seen), 2001), grid))
        assert np.trapezoid(density, grid[:, 0]) == pytest.approx(1, abs=0.02)
    for policy in dataclasses.replace(built("gains"), noise=np.zeros(1)), network(real, True):
        carry = many(policy.memory.first(seen), 2001)
        action = policy.act(jax.random.key(0), 0, carry).at[1].add(1)
        assert policy.log_prob(0, carry, action)[:2].tolist() == [0, -np.inf]


@pytest.mark.parametrize("kind", KINDS)
def test_an_exported_step_acts_as_its_policy_does(kind):
    seen = observations(policy := built(kind))
    step = jax.export.deserialize(jaxpoac.export_policy(policy).serialize())
    shapes = step.in_tree.unflatten(step.in_avals)[0][2]
    memory, call = tuple(np.zeros(own.shape, own.dtype) for own in shapes), jax.jit(step.call)
    first, advance = (jax.jit(getattr(type(policy.memory), name)) for name in ("first", "advance"))
    carry = wanted = None
    # The second episode begins with what the first left in the memory.
    for index, t in enumerate([0, 1, 2, 3] * 2):
        carry = (
            advance(policy.memory, carry, wanted, seen[t]) if t else first(policy.memory, seen[t])
        )
        wanted = take(policy.act(jax.random.key(index), t, take(carry, None)), 0)
        action, memory = call(jax.random.PRNGKey(index), np.int32(t), memory, seen[t])
        np.testing.assert_allclose(action, wanted, rtol=1e-5)


def test_an_exported_mixture_keeps_to_one_component_in_an_episode():
    mixture = Mixture(
        TablePolicy(np.tile(np.eye(3, dtype="f")[:2, None, None], (1, 4, 12, 1)), WINDOWS)
    )
    assert np.exp(mixture.log_prob(0, jnp.zeros(3, int), jnp.arange(3))).tolist() == [0.5, 0.5, 0]
    step = jaxpoac.export_policy(mixture)
    memory, actions = [np.zeros(own.shape, own.dtype) for own in step.in_avals[2:-1]], []
    call = jax.jit(step.call)
    for index in range(64):
        action, memory = call(
            jax.random.PRNGKey(index), np.int32(index % 4), tuple(memory), np.int32(0)
        )
        actions.append(int(action))
    assert {tuple(row) for row in np.reshape(actions, (16, 4))} == {(0,) * 4, (1,) * 4}

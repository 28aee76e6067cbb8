import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxpoac import InputError, Status, exact, make_env, provable
from jaxpoac.envs.tasks.locks import cued_lock
from jaxpoac.envs.tasks.vectors import hse, rich_lock
from jaxpoac.exact import embeddings
from jaxpoac.exact.simulation import simulated_value
from jaxpoac.learn.provable.features import slots

HSE = hse(horizon=8)


def padded_lock(noise=0.3):
    """With three unreachable states it has the shapes of `HSE`, and shares its compilation."""
    lock = rich_lock(horizon=8, noise=noise, actions=3)
    return dataclasses.replace(
        lock,
        transition=np.pad(np.tile(lock.transition, (1, 2, 1, 1)), [(0, 0)] * 3 + [(0, 3)]),
        reward=np.tile(lock.reward, (1, 2, 1)),
        start=np.pad(lock.start, (0, 3)),
        means=np.pad(lock.means, ((0, 3), (0, 0))),
    )


def learn(env):
    result = provable(env, steps=120_000, rounds=20).run(jax.random.key(0))
    assert result.status == Status.OK
    assert result.env_steps <= 120_000
    return result


def gap_closed(env):
    uniform, best = embeddings.uniform_value(env), embeddings.decoder_value(env)
    value = simulated_value(env, learn(env).policy, episodes=4096).value
    return (value - uniform) / (best - uniform)


def test_hse_is_learned():
    assert gap_closed(HSE) > 0.9


def test_the_lock_is_opened():
    assert gap_closed(padded_lock()) > 0.85


def test_observations_of_any_scale_and_offset_are_learned():
    assert gap_closed(dataclasses.replace(HSE, means=1e6 * HSE.means + 1e8, noise=3e5)) > 0.9
    assert gap_closed(dataclasses.replace(HSE, means=1e-12 * HSE.means, noise=3e-13)) > 0.9


def test_one_hot_and_constant_coordinates_are_learned():
    means = np.concatenate([np.eye(6), np.full((6, 2), 7.0)], axis=1)
    assert gap_closed(dataclasses.replace(padded_lock(noise=0.0), means=means)) > 0.999


def test_shifting_and_scaling_rewards_changes_nothing_that_is_learned():
    lock = padded_lock()
    plain, moved = learn(lock), learn(dataclasses.replace(lock, reward=1024 * lock.reward - 4096))
    jax.tree.map(np.testing.assert_array_equal, plain.policy, moved.policy)
    promised = 1024 * plain.history.optimistic_value[-8:] - 8 * 4096
    np.testing.assert_allclose(moved.history.optimistic_value[-8:], promised, rtol=1e-5)


def test_a_users_actor_optimiser_and_frozen_features_on_discrete_observations():
    env = cued_lock(horizon=3, noise=0.0, actions=2)
    encoder = nn.Sequential([nn.Dense(16), nn.tanh])
    frozen = encoder.init(jax.random.key(0), jnp.zeros(10))
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        learner = provable(
            env,
            memory=1,
            steps=6000,
            rounds=12,
            actor=nn.Sequential([nn.Dense(16), nn.relu, nn.Dense(2)]),
            optimizer=optax.sgd(0.1, momentum=0.9),
            features=(encoder, frozen),
        )
        # The run is so short that optimising its machine code would take far longer.
        run = jax.jit(learner.run, compiler_options={"xla_backend_optimization_level": 0})
        policy = run(jax.random.key(0)).policy
    assert exact.value(env, policy.table()) == pytest.approx(1)


def test_wide_one_hots_get_slots_as_they_appear_and_stored_samples_stay_valid():
    cells, key = np.eye(300, dtype=np.float32)[None], jax.random.key(0)
    admit = jax.jit(slots.admit)
    early = admit(slots.empty_map(1, 300, 8), key, cells[:, [5, 250, 17, 5]], True)
    later = admit(early, key, cells[:, [299, 0, 17, 100]], False)
    full = admit(later, key, cells[:, [1, 2, 3, 4]], False)
    np.testing.assert_array_equal(*(m.pack(cells[:, [5, 250, 17]]) for m in (early, full)))
    packed = np.asarray(full.pack(cells[:, [5, 250, 17, 299, 0, 100, 1, 2, 3, 4]])[0])
    assert np.linalg.matrix_rank(packed[:6]) == 5
    assert len(np.unique(packed, axis=0)) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actor": nn.Dense(2)}, r"actor \(Dense\) must return shape \(3,\)"),
        ({"actor": nn.Dense}, "instance of flax.linen.Module"),
        ({"actor": nn.Sequential([lambda row: row[:3]])}, "no parameters"),
        ({"optimizer": optax.adam}, "optimizer must be like"),
        ({"features": nn.Dense(4)}, r"Pass \(module, variables\)"),
        ({"features": jnp.sum}, "features must return a vector"),
        ({"features": lambda window: window @ jnp.ones((5, 2))}, r"features failed .* \(8,\)"),
        ({"width": 0}, "width must be"),
        ({"steps": 2 * 10**9}, "would need about"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        provable(HSE, **options)


def test_continuous_actions_are_refused():
    def step(key, state, action):
        return state, state, 0.0

    def reset(key):
        return jnp.zeros(2), jnp.zeros(2)

    with pytest.raises(InputError, match=r"`width` does not apply to .* real actions"):
        provable(make_env(reset, step, horizon=2, actions=(1,), observations=(2,)), width=4)

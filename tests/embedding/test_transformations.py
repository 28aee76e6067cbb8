import os
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError

KEYS = jax.random.split(jax.random.key(0), 2)
NAMES = ["linear", "grid", "ucbvi"]


def guessing(answer):
    """Shows a random bit, and pays for that bit plus `answer`."""

    def reset(key):
        bit = jax.random.bernoulli(key).astype(jnp.int32)
        return bit, bit

    def step(answer, key, bit, action):
        return *reset(key), action == bit + answer

    step = jax.tree_util.Partial(step, answer)
    return jaxpoac.make_env(reset, step, horizon=3, actions=4, observations=2)


@pytest.fixture(scope="module")
def swept(builders):
    """Two runs whose keys, hyperparameters and environments all differ."""

    def run(key, bonus, answer):
        return builders["ucbvi"](guessing(answer), bonus=bonus).run(key)

    return jax.jit(jax.vmap(run))(KEYS, jnp.array([1.0, 2.0]), jnp.array([0, 2]))


def test_each_mapped_run_learns_its_own_environment(swept):
    assert swept.policy.probs.shape == (2, 3, 2, 4)
    assert (swept.policy.probs.argmax(axis=-1) == np.array([[[0, 1]], [[2, 3]]])).all()


def test_a_mapped_run_is_the_users_own_scan_with_a_legacy_key(builders, swept):
    learner = builders["ucbvi"](guessing(2), bonus=2.0)
    state = learner.init(jax.random.key_data(KEYS[1]))
    state, infos = jax.lax.scan(lambda state, _: learner.step(state), state, length=learner.rounds)
    for alone, mapped in zip(infos[:5], swept.pick(1).history[:5], strict=True):
        np.testing.assert_allclose(alone, mapped, rtol=1e-5)
    assert (learner.result(state).policy.probs == swept.policy.probs[1]).all()


def test_a_picked_policy_saves_loads_and_acts(swept, tmp_path):
    jaxpoac.save_policy(swept.pick(jnp.int32(-1)).policy, tmp_path / "policy.npz")
    policy = jaxpoac.load_policy(tmp_path / "policy.npz")
    window, actions = policy.memory.first(1), []
    for step, observation in enumerate([0, 1, 0]):
        actions.append(int(policy.act(KEYS[0], step, window)))
        window = policy.memory.advance(window, actions[-1], observation)
    assert actions == [3, 2, 3]


def test_a_batch_is_not_taken_for_one_run(swept):
    with pytest.raises(InputError, match=r"results\.pick"):
        swept.policy.act(KEYS[0], 0, 0)
    with pytest.raises(InputError, match=r"no run 2 .*\(2,\)"):
        swept.pick(2)
    with pytest.raises(InputError, match=r"no run 0 .*\(\)"):
        swept.pick(0).pick(0)


def test_tables_can_be_built_under_vmap():
    def first_observations(noise):
        emission = [[1 - noise, noise]]
        env = jaxpoac.make_tabular([[[1]]], emission, [[noise]], [1], discount=noise, horizon=1)
        return jaxpoac.ucbvi(env).env.reset_batch(KEYS[0], 8)[1]

    assert jax.vmap(first_observations)(jnp.array([0.0, 1.0])).tolist() == [[0] * 8, [1] * 8]


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    ("name", "setting"), [("linear", "optimism"), ("grid", "radius"), ("ucbvi", "bonus")]
)
def test_strict_promotion_holds_and_results_stay_32_bit(builders, lock, name, setting, x64):
    def run(key, number, env):
        return builders[name](env, delta=number, **{setting: number}).run(key)

    with (
        jax.enable_x64(x64),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        keys = jax.random.split(jax.random.PRNGKey(0) if x64 else jax.random.key(0), 2)
        envs = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), lock)
        results = jax.eval_shape(jax.vmap(run), keys, np.array([0.1, 0.2]), envs)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(results)} == {"bool", "int32", "float32"}


def test_new_keys_settings_and_tables_compile_nothing(builders):
    compiled = []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            compiled.append(fun_name)

    sweep = jax.jit(lambda learner, keys: jax.vmap(learner.run)(keys))
    cases = [
        (
            builders["ucbvi"](jaxpoac.load(f"lock:horizon=3,seed={seed}"), bonus=1 + seed),
            jax.random.split(jax.random.key(seed), 2),
        )
        for seed in range(3)
    ]
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        results = [sweep(*case) for case in cases]
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert len(compiled) == 1
    assert len({result.policy.probs.tobytes() for result in results}) == 3


@pytest.mark.parametrize("name", NAMES)
def test_a_sweep_lowers_for_accelerators_without_callbacks(builders, lock, name):
    sweep = jax.jit(jax.vmap(builders[name](lock).run))
    exported = jax.export.export(sweep, platforms=["cpu", "cuda", "tpu"])(KEYS)
    text = exported.mlir_module()
    assert "stablehlo.while" in text
    assert not exported.ordered_effects and not exported.unordered_effects
    assert not [line for line in text.splitlines() if "custom_call" in line and "callback" in line]


def run_python(code, **variables):
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr


def test_seeds_shard_over_devices():
    code = """
        import jax, jaxpoac
        from jax.sharding import AxisType, NamedSharding, PartitionSpec

        sweep = jax.vmap(jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=8, rounds=2).run)
        keys = jax.random.split(jax.random.key(0), 4)
        mesh, seeds = jax.make_mesh((2,), ("s",), (AxisType.Auto,)), PartitionSpec("s")
        placed = jax.device_put(keys, NamedSharding(mesh, seeds))
        mapped = jax.shard_map(sweep, mesh=mesh, in_specs=seeds, out_specs=seeds, check_vma=False)
        automatic, manual = (jax.jit(run)(placed).policy.probs for run in (sweep, mapped))
        assert automatic.addressable_shards[0].data.shape[0] == 2
        assert (automatic == manual).all() and len({row.tobytes() for row in manual}) > 1
    """
    run_python(
        code, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu", JAX_DISABLE_MOST_OPTIMIZATIONS="1"
    )


def test_importing_changes_no_setting_and_loads_no_optional_package():
    code = """
        import importlib, os, pkgutil, sys
        import jax
        from jax._src.xla_bridge import backends_are_initialized

        before = dict(jax.config.values), dict(os.environ)
        import jaxpoac

        for name in jaxpoac.__all__:
            getattr(jaxpoac, name)
        for module in pkgutil.walk_packages(jaxpoac.__path__, "jaxpoac."):
            # The last three use Gymnasium's own classes. No other module may load them early.
            late = (".__main__", ".gymnasium.groups", ".gymnasium.resets", ".gymnasium.vectors")
            if not module.name.endswith(late):
                importlib.import_module(module.name)
        # A dependency may register flags of its own, so only those that were there are compared.
        assert {name: jax.config.values[name] for name in before[0]} == before[0]
        assert dict(os.environ) == before[1]
        assert not backends_are_initialized()
        loaded = {"flax.nnx", "gymnax", "gymnasium", "matplotlib", "sympy"} & set(sys.modules)
        assert not loaded, loaded
    """
    run_python(code)

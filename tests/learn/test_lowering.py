"""What a CPU hides, read from every search's program as lowered for CUDA and TPU."""

import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import Population, disprovable, exact, load, provable, ucbvi
from jaxpoac.core.arithmetic import sum_by_cell

pytestmark = pytest.mark.usefixtures("quick_compilation")
TABLES = {"policies": np.full((2, 12, 3), 1 / 3), "critics": np.zeros((2, 12))}
FUTURES = TABLES | {"critics": np.zeros((2, 72)), "future": 2}
SMALL = {"memory": 1, "steps": 50_000}


def tiger(build, **settings):
    return build(load("tiger", horizon=3), **SMALL, **settings)


def lqg_grid():
    model = load("lqg", horizon=3)
    classes = exact.classes_from_models(exact.model_variants(model, 2), 1, future=2)
    return provable(model, future=2, **SMALL, **classes._asdict())


def populations():
    def dense(outputs):
        weights = {"kernel": jnp.ones((2, 8, outputs)), "bias": jnp.ones((2, outputs))}
        return Population(nn.Dense(outputs), {"params": weights})

    return provable(load("rich-lock:horizon=2"), policies=dense(4), critics=dense(1), steps=5000)


LEARNERS = {
    "linear": lambda: tiger(provable),
    "pooled windows": lambda: provable(load("random:observations=500,horizon=8"), steps=50_000),
    "ucbvi": lambda: tiger(ucbvi, output="mixture"),
    "grid": lambda: tiger(provable, **TABLES),
    "chain": lambda: tiger(provable, search="chain", **TABLES),
    "linear with futures": lambda: tiger(provable, future=3),
    "grid with futures": lambda: tiger(provable, **FUTURES),
    "decodable": lambda: tiger(disprovable),
    "discriminators": lambda: tiger(
        disprovable, discriminators=[lambda _, past: 1.0 * past], **FUTURES
    ),
    "span": lambda: tiger(disprovable, discriminators=np.ones((2, 6)), span=True, **FUTURES),
    "psr": lambda: provable(load("psr", horizon=3), **SMALL),
    "psr with futures": lambda: provable(load("psr", horizon=3), future=3, **SMALL),
    "lqg": lambda: provable(load("lqg", horizon=3), future=2, **SMALL),
    "lqg grid": lqg_grid,
    "actor": lambda: provable(load("hse:horizon=2"), memory=1, steps=2000, width=4),
    "populations": populations,
}


def lowered(function, *arguments):
    return jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()


def contended_float_sums(program):
    """The scatters that add floats to cells which may repeat."""
    scatters = re.findall(r'"stablehlo\.scatter".*?\}\) : .*?\n', program, re.DOTALL)
    return [
        text
        for text in scatters
        if re.search(r"stablehlo\.add .*<f\d+>", text) and "unique_indices = true" not in text
    ]


@pytest.mark.parametrize("name", LEARNERS)
def test_a_batch_of_runs_suits_an_accelerator(name):
    learner, keys = LEARNERS[name](), jax.random.split(jax.random.key(0))
    # With x64 on, any array whose type was left to chance shows up as float64.
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        program = lowered(jax.vmap(learner.run), keys)
        policy = jax.eval_shape(learner.run, keys[0]).policy
    assert {leaf.dtype for leaf in jax.tree.leaves(policy)} == {np.dtype("float32")}
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
    assert [line for line in products if "HIGHEST" not in line] == []
    assert products or not ("grid" in name or name == "actor")
    assert not re.search(r"callback|stablehlo\.(send|recv|infeed|outfeed)", program)
    # Optax works out Adam's corrections, one number per run, in the widest type there is.
    assert set(re.findall(r"<([\dx]+)xf64>", program)) <= ({"2"} if name == "actor" else set())
    assert contended_float_sums(program) == []


def test_the_kernel_adds_no_floats_by_scatter():
    index = np.zeros(64, int)
    batch = jaxpoac.Transitions(index, index, np.ones(64), index)
    critics = TABLES["critics"]
    program = lowered(jaxpoac.bellman_errors, TABLES["policies"], critics, critics, batch)
    assert contended_float_sums(program) == []
    assert contended_float_sums(lowered(lambda cell: jnp.zeros(3).at[cell].add(1.0), index))


def test_counts_stay_exact_past_float32s_whole_numbers():
    ones = jnp.ones((1, 2**24 + 3), jnp.int32)
    assert sum_by_cell(ones, ones, (2,)).tolist() == [[0, 2**24 + 3]]


def test_an_accelerators_arms_compute_what_a_cpus_do(monkeypatch):
    def first_rounds():
        jax.clear_caches()
        learners = tiger(provable), LEARNERS["lqg"]()
        return [
            own.advance(own.init(jax.random.key(0)), 3).history.optimistic_value[:3]
            for own in learners
        ]

    on_cpu = first_rounds()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    found = first_rounds()
    jax.clear_caches()
    np.testing.assert_allclose(found, on_cpu, rtol=2e-2)

"""Factorisations: their values, and that no batch of them can deadlock a CPU."""

import os
import re
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import geometry
from jaxpoac.core import linalg
from jaxpoac.learn.provable.losses.discriminators import _pseudoinverse

KEYS = jax.random.split(jax.random.key(0), 3)
WIDE_LQG = "lqg:states=3,observations=3,actions=3,horizon=3"
ORTHOGONAL = nn.Dense(3, kernel_init=nn.initializers.orthogonal())


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("size", [1, 4, 9])
def test_a_batch_of_solutions_and_their_gradients_match_numpy(size):
    rng = np.random.default_rng(size)
    matrix = np.eye(size) - 0.9 * rng.dirichlet(np.ones(size), (5, size))
    right = rng.normal(size=(5, size))
    with jax.enable_x64():
        found = jax.vmap(linalg.solve)(matrix, right)
        slope = jax.grad(lambda own: jax.vmap(linalg.solve)(own, right).sum())(matrix)
    inverse = np.linalg.inv(matrix)
    wanted = np.einsum("bij,bj->bi", inverse, right)
    np.testing.assert_allclose(found, wanted, rtol=1e-10)
    np.testing.assert_allclose(slope, -np.einsum("bki,bj->bij", inverse, wanted), rtol=1e-9)


def test_the_pseudoinverse_has_the_gradient_of_jaxs_own():
    rows, weights = np.random.default_rng(0).normal(size=(2, 4, 4))

    def slope(inverse):
        return jax.jit(jax.grad(lambda own: (weights * inverse(own @ own.T)).sum()))(rows[:, :2])

    with jax.enable_x64():
        wanted = slope(lambda gram: jnp.linalg.pinv(gram, rtol=1e-6, hermitian=True))
        np.testing.assert_allclose(slope(_pseudoinverse), wanted, rtol=1e-7)


def batched_lapack_calls(function, *arguments):
    """Those whose first operand is more than one matrix. There must be some call to look at."""
    program = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cpu",)).as_text()
    shapes = re.findall(r"custom_call @(?:lapack|blas)_.* : \(tensor<([\dx]+)x", program)
    assert shapes
    return [shape for shape in shapes if shape.count("x") > 1]


def spanned():
    classes = {"policies": np.full((2, 12, 3), 1 / 3), "critics": np.zeros((2, 12))}
    tiger = jaxpoac.load("tiger", horizon=3)
    return jaxpoac.disprovable(tiger, memory=1, discriminators=np.eye(6), span=True, **classes).run


RUNS = {
    "links": lambda: jaxpoac.provable(jaxpoac.load("random:observations=9,horizon=3")).run,
    "quadratic": lambda: jaxpoac.provable(jaxpoac.load(WIDE_LQG), memory=1).run,
    "span": spanned,
    "actor": lambda: jaxpoac.provable(jaxpoac.load("hse:horizon=2"), actor=ORTHOGONAL).init,
    "cell": lambda: jaxpoac.ppo(jaxpoac.load("tiger"), memory=nn.GRUCell(4)).init,
}


@pytest.mark.parametrize("name", RUNS)
def test_a_batch_of_runs_gives_lapack_one_matrix_at_a_time(name):
    assert batched_lapack_calls(jax.vmap(RUNS[name]()), KEYS) == []


def test_so_does_the_geometry():
    model = jaxpoac.load("random:states=9,observations=2,actions=2")
    tables = geometry.tables(geometry.prepare(model, discount=0.9))[:4]
    with jax.enable_x64():
        policies, points = np.full((3, 2, 2), 0.5), np.zeros((3, 9))
        assert batched_lapack_calls(lambda own: geometry.values(*tables, own), policies) == []
        assert batched_lapack_calls(lambda own: geometry.contains(*tables, own), points) == []
    assert batched_lapack_calls(jnp.linalg.cholesky, np.ones((3, 2, 2))) == ["3x2x2"]


FREE_CORES = """
import os
if hasattr(os, "sched_setaffinity"):
    # The tests' workers are pinned. Two threads are the fewest that can wait for each other.
    os.sched_setaffinity(0, range(os.cpu_count()))
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import jax, jaxpoac
env = jaxpoac.load("random:states=13,actions=3,observations=9,horizon=10")
learner = jaxpoac.provable(env, memory=1, steps=2_000_000)
print(int(learner.advance(learner.init(jax.random.key(0)), 10).round))
"""


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="One core cannot deadlock")
def test_wide_link_regressions_finish_on_two_cores():
    command = [sys.executable, "-c", FREE_CORES]
    assert subprocess.check_output(command, text=True, timeout=240).split() == ["10"]

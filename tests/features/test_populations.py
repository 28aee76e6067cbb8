import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxpoac import InputError, Status, provable
from jaxpoac.envs.tasks.locks import lock
from jaxpoac.envs.tasks.vectors import rich_lock
from jaxpoac.memory.vector_windows import VectorWindows, every_window
from jaxpoac.networks.populations import Population

ENV = rich_lock(horizon=4, noise=0.1)


def dense(kernel):
    module = nn.Dense(kernel.shape[-1], use_bias=False)
    return Population(module, {"params": {"kernel": np.float32(kernel)}})


def lock_classes(count=40):
    """Decoders for random codes, the true one last. Critic k promises k/3 while alive."""
    models = [rich_lock(horizon=4, seed=seed) for seed in reversed(range(count))]
    codes = np.array([model.transition[..., 1:].sum(axis=-1) for model in models])
    alive = np.tile(ENV.means[1:].sum(axis=0)[:, None], (4, 1, 1))
    critics = np.arange(7)[:, None, None, None] / 3 * alive
    return dense(50 * np.einsum("sd,phsa->phda", ENV.means, codes)), dense(critics)


def test_the_grid_finds_the_true_pair_and_keeps_it():
    policies, critics = lock_classes()
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        learner = provable(ENV, policies=policies, critics=critics, steps=100_000)
        quickly = {"xla_backend_optimization_level": 0}
        advance = jax.jit(
            lambda key: learner.advance(learner.init(key), learner.rounds), compiler_options=quickly
        )
        state = advance(jax.random.key(0))
        result = learner.result(state)
    assert result.status == Status.OK
    assert result.estimate > 0.99
    kernel = policies.variables["params"]["kernel"][-1]
    np.testing.assert_array_equal(result.policy.variables["params"]["kernel"], kernel)
    # The true policy with its link, and every policy that fails with the critic of zeros.
    feasible = np.asarray(state.search.mask)[np.arange(40) // 32] >> np.arange(40)[:, None] % 32 & 1
    assert feasible[-1].tolist() == [0, 0, 0, 1, 0, 0, 0]
    assert not feasible[:-1, 1:].any()


def test_numbered_and_vector_windows_agree_along_episodes():
    vectors, rng = VectorWindows(3, 2, 2), np.random.default_rng(0)
    numbered, table = every_window(vectors, 4)
    observations, actions = rng.integers(3, size=(5, 30)), rng.integers(2, size=(4, 30))
    index, vector = observations[0], vectors.first(observations[0])
    for step in range(4):
        np.testing.assert_array_equal(np.asarray(table)[step, index], vector)
        index = numbered.advance(index, actions[step], observations[step + 1])
        vector = vectors.advance(vector, actions[step], observations[step + 1])


def test_discrete_populations_become_tables():
    env, kernel = lock(horizon=3), np.random.default_rng(0).normal(size=(5, 2, 4))
    probs = np.exp(kernel) / np.exp(kernel).sum(axis=-1, keepdims=True)
    loss = provable(env, policies=dense(kernel), critics=dense(kernel[..., :1])).search.loss
    np.testing.assert_allclose(loss.policies, np.stack([probs] * 3, axis=1), rtol=1e-5)
    np.testing.assert_allclose(loss.critics, np.stack([kernel[..., 0]] * 3, axis=1), rtol=1e-5)


@pytest.mark.parametrize(
    ("critics", "message"),
    [
        (np.zeros((2, 4, 8)), "critics must be a Population"),
        (dense(np.zeros((2, 8, 4))), r"must return shape \(\) or \(1,\)"),
        (dense(np.zeros((2, 3, 8, 1))), r"\[members\] or \[members, 4\]"),
        (dense(np.zeros((8, 1))), r"\[members\] or \[members, 4\]"),
        (dense(np.full((2, 8, 1), np.nan)), "every entry must be finite"),
        (Population(nn.Dense(1), {}), "stacked copies"),
    ],
)
def test_bad_populations_are_refused(critics, message):
    with pytest.raises(InputError, match=message):
        provable(ENV, policies=dense(np.zeros((2, 8, 4))), critics=critics)

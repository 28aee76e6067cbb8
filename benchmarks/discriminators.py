"""The discriminator kernel against a triple vmap: `python -m benchmarks.discriminators`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import best_seconds
from jaxpoac.core.trajectories import Transitions
from jaxpoac.learn.provable.losses.discriminators import discriminator_losses

WINDOWS, ACTIONS, SAMPLES = 48, 3, 4096


@jax.jit
def triple_vmap(policies, critics, next_critics, discriminators, batch):
    def loss(policy, critic, next_critic, discriminator):
        weight = ACTIONS * policy[batch.window, batch.action]
        residual = critic[batch.window] - batch.reward - next_critic[batch.next_window]
        guess = discriminator[batch.window]
        return jnp.mean(weight * guess * residual - guess**2 / 2)

    over_discriminators = jax.vmap(loss, (None, None, None, 0))
    over_critics = jax.vmap(over_discriminators, (None, 0, 0, None))
    losses = jax.vmap(over_critics, (0, None, None, None))(
        policies, critics, next_critics, discriminators
    )
    return jnp.maximum(losses.max(axis=-1), 0)


def problem(size):
    """`size` each of policies, critics and discriminators, and one batch."""
    rng = np.random.default_rng(0)
    window, next_window = rng.integers(WINDOWS, size=(2, SAMPLES))
    batch = Transitions(
        window, rng.integers(ACTIONS, size=SAMPLES), rng.random(SAMPLES), next_window
    )
    policies = rng.dirichlet(np.ones(ACTIONS), (size, WINDOWS))
    return jax.tree.map(jnp.asarray, (policies, *rng.normal(size=(3, size, WINDOWS)), batch))


def main():
    kernel = jax.jit(discriminator_losses)
    print(f"W={WINDOWS}, A={ACTIONS}, m={SAMPLES}")
    for size in (32, 48):
        arguments = problem(size)
        np.testing.assert_allclose(kernel(*arguments), triple_vmap(*arguments), atol=1e-4)
        fast, slow = (
            best_seconds(functools.partial(function, *arguments), repeats=3)
            for function in (kernel, triple_vmap)
        )
        print(
            f"P=G=F={size}: kernel {1e3 * fast:.2f} ms, triple vmap {1e3 * slow:.0f} ms, "
            f"{slow / fast:.0f} times faster"
        )
    arguments = problem(512)
    program = kernel.lower(*arguments).compile()
    seconds = best_seconds(functools.partial(program, *arguments), repeats=3)
    scratch = program.memory_analysis().temp_size_in_bytes
    print(f"P=G=F=512: kernel {1e3 * seconds:.0f} ms, in {scratch / 1e6:.1f} MB of scratch memory")


if __name__ == "__main__":
    main()

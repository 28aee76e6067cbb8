import jax
import jax.numpy as jnp
import numpy as np

from jaxpoac.networks.trunks import DefaultTrunk


def test_it_reads_inputs_at_their_mean_and_tells_their_lengths_apart():
    trunk = DefaultTrunk(32)
    variables = jax.jit(trunk.init)(jax.random.key(0), [jnp.zeros(1)], None)
    inputs = jnp.float32([[0], [1], [2]])
    zero, one, two = jax.jit(jax.vmap(lambda row: trunk.apply(variables, [row], None)))(inputs)
    assert zero.max() > 1 and np.abs(one - two).max() > 0.1

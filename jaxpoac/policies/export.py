"""A policy's acting step as a program that needs only JAX."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.export
import jax.numpy as jnp
from jaxtyping import Array, Int, UInt32

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import select, take
from jaxpoac.policies.base import Mixture, spaces_of


def export_policy(
    policy: Any, env: Env | None = None, *, platforms: Sequence[str] = ("cpu", "cuda")
) -> jax.export.Exported:
    """One episode's step, `call(key, t, memory, observation) -> (action, memory)`.

    `key` is two uint32, as from `jax.random.PRNGKey`, and `t` an int32. `memory` is a tuple of
    plain arrays. At `t = 0` an episode begins, and zeros will do for it.

    Args:
        policy: Any policy, or a mixture. Its parameters become constants of the program.
        env: It gives the spaces of a policy of your own. The package's know theirs.
        platforms: Where the program can run.

    Examples:
        >>> policy = exact.best_memory_policy(jaxpoac.load("tiger", horizon=4), 1).policy
        >>> step = jax.export.deserialize(jaxpoac.export_policy(policy).serialize())
        >>> _, _, shapes, _ = step.in_tree.unflatten(step.in_avals)[0]
        >>> memory = tuple(np.zeros(own.shape, own.dtype) for own in shapes)
        >>> action, memory = step.call(jax.random.PRNGKey(0), np.int32(0), memory, np.int32(0))
        >>> int(action)
        0
    """
    given = None if env is None else (env.observation_space, env.action_space)
    if (spaces := spaces_of(policy) or given) is None:
        raise InputError(
            "This policy does not say what it observes. Pass its environment as `env`."
        )
    observation, action = (space.blank() for space in spaces)
    policy = jax.tree.map(jnp.asarray, policy)
    key = jnp.zeros(2, jnp.uint32)
    carry = jax.eval_shape(policy.memory.first, observation)
    shapes, structure = jax.tree.flatten((key, carry, action))

    def step(
        key: UInt32[Array, " 2"], t: Int[Array, ""], memory: tuple[Array, ...], observation: Any
    ) -> tuple[Any, tuple[Array, ...]]:
        first_key, carry, action = jax.tree.unflatten(structure, memory)
        # An episode follows the component that its first key draws.
        first_key, own = jnp.where(t == 0, key, first_key), policy
        keys = [jax.random.wrap_key_data(data, impl="threefry2x32") for data in (key, first_key)]
        if isinstance(policy, Mixture):
            own = policy.draw(jax.random.fold_in(keys[1], 1))
        carry = select(
            t == 0, own.memory.first(observation), own.memory.advance(carry, action, observation)
        )
        action = take(own.act(keys[0], t, take(carry, None)), 0)
        leaves = zip(jax.tree.leaves((first_key, carry, action)), shapes, strict=True)
        return action, tuple(leaf.astype(shape.dtype) for leaf, shape in leaves)

    arguments = jax.eval_shape(lambda own: own, (key, jnp.int32(0), tuple(shapes), observation))
    return jax.export.export(jax.jit(step), platforms=platforms)(*arguments)

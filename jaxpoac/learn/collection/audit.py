"""Whether the actions that `tell` got are those that `ask` gave.

Other actions, as from a log, would be learned from and measured as if the policy had taken them.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import take
from jaxpoac.core.status import Status
from jaxpoac.learn.collection.base import Collection, Played, fault


def audited(collection: Collection, env: Env, request: Any, played: Played) -> Played:
    """`played`, with such actions marked as `unasked`. Outside `jit` they are refused."""
    played, given, status = _marked(collection, env, request, played)
    if isinstance(status, jax.core.Tracer) or status != Status.UNASKED_ACTION:
        return played
    unasked = np.asarray(played.unasked)
    step, column = np.argwhere(unasked)[0].tolist()
    told, given = (
        jax.tree.map(lambda leaf: leaf.tolist(), take(take(actions, step), column))
        for actions in (played.steps.action, given)
    )
    raise InputError(
        f"actions{[step, column]} is {told}, but the request's `act` gives {given} there; "
        f"{unasked.sum():,} of {played.taken.sum():,} actions differ. `tell` takes only the "
        "episodes that `ask` requested of this state, so it cannot learn from a log."
    )


@jax.jit
def _marked(collection: Collection, env: Env, request: Any, played: Played) -> tuple:
    given = collection.given_actions(env, request, played.steps)
    by_part = jax.tree.leaves(jax.tree.map(_differs, played.steps.action, given))
    differs = jnp.stack(by_part).any(axis=0) & played.taken
    # The caller's program may round otherwise than this one, which flips a draw now and then.
    steps = played.taken.sum(dtype=jnp.int32)
    differs &= differs.sum(dtype=jnp.int32) > jnp.minimum(steps // 100, 1 + steps // 1000)
    assert played.unasked is not None, "`replay` marks the actions that were not allowed"
    played = played._replace(unasked=differs | played.unasked)
    return played, given, fault(played, env.observation_space)


def _differs(told: Array, given: Array) -> Bool[Array, "L N"]:
    if jnp.issubdtype(given.dtype, jnp.floating):
        size = jnp.abs(given)
        usual = size.mean(axis=(0, 1), where=jnp.isfinite(size), keepdims=True)
        differs = jnp.abs(told - given) > 1e-4 * (size + usual) + 1e-6
    else:
        differs = told != given
    return differs.any(axis=tuple(range(2, differs.ndim)))

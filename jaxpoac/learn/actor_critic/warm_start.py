"""Starting from a saved policy."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxpoac.core.errors import InputError
from jaxpoac.core.masks import unmasked
from jaxpoac.core.products import Product
from jaxpoac.core.pytrees import first_difference, named_leaves
from jaxpoac.core.settings import SETTINGS
from jaxpoac.core.spaces import Space
from jaxpoac.networks.policy import NetworkPolicy, with_first_head
from jaxpoac.networks.scaling import Scaler

_SETTABLE = {*SETTINGS, "memory"}


class WarmStart(NamedTuple):
    variables: dict[str, Any]
    scaler: Scaler


def warm_start(policy: Any, blank: NetworkPolicy) -> WarmStart:
    """`policy`, with the head that it plays as the greedy one, if it is built as `blank` is."""
    if not isinstance(policy, NetworkPolicy):
        raise InputError(
            "The policy to start from must be one of `actor_critic` or `ppo`, as load_policy "
            f"gives it, not a {type(policy).__name__}."
        )
    if jnp.ndim(policy.head):
        raise InputError("This is a batch of policies. Take one with results.pick(index).policy.")
    found, wanted = _described(policy), _described(blank)
    if odd := first_difference(wanted, found):
        remedy = (
            f" Set `{odd}={found[odd]}`, if the method is the same." if odd in _SETTABLE else ""
        )
        raise InputError(
            f"The policy to start from has {odd} {found.get(odd, 'absent')}, "
            f"but this learner has {wanted.get(odd, 'none')}.{remedy}"
        )
    variables = policy.memory.variables | {"network": with_first_head(policy)}
    return jax.tree.map(jnp.asarray, WarmStart(variables, policy.memory.scaler))


def _described(policy: NetworkPolicy) -> dict[str, Any]:
    observations = policy.memory.observations
    return {
        "observations": _comparable(unmasked(observations)),
        "actions": _comparable(policy.network.distribution.space),
        "action mask": observations.masked,
        **policy.parts._asdict(),
        **{f"{name} of shape": leaf.shape for name, leaf in named_leaves(policy).items()},
    }


def _comparable(space: Space) -> Space:
    """A file does not hold the user's own type of observation."""
    if not isinstance(space, Product):
        return space
    return dataclasses.replace(space, parts=tuple(map(_comparable, space.parts)), container=())

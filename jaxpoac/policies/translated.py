"""A window policy that acts in the user's own spaces, and only legally."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.masks import Masked, choices
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Space
from jaxpoac.memory.translated import TranslatedWindows, WindowCarry, check_carry, vector_sizes
from jaxpoac.policies.base import WindowPolicy
from jaxpoac.policies.tables import TablePolicy, among_legal


@pytree_dataclass
class TranslatedPolicy(WindowPolicy):
    inner: Any
    """A table, an actor or gains. Under a mask, its `act` takes the legal actions too."""
    windows: TranslatedWindows = static()

    @property
    def probs(self) -> Float[Array, "H W A"]:
        """A table's, by the numbers of observations and actions."""
        return self.inner.probs

    @property
    def horizon(self) -> int:
        """An actor's."""
        return self.inner.horizon

    def act(self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: WindowCarry) -> Any:
        check_carry(carry)
        mask = () if carry.legal is None else (carry.legal,)
        return self.windows.outward(self.inner.act(key, step, carry.window, *mask))

    def log_prob(self, step: Int[ArrayLike, ""], carry: WindowCarry, action: Any) -> Array:
        check_carry(carry)
        mask = () if carry.legal is None else (carry.legal,)
        return self.inner.log_prob(step, carry.window, self.windows.inward(action), *mask)


def translated(policy: Any, observations: Space, actions: Space) -> TranslatedPolicy:
    if isinstance(policy, TablePolicy) and isinstance(observations, Masked):
        # Each window has one mask here, so the table itself can say what is played.
        latest = jnp.arange(policy.windows.count, dtype=jnp.int32) % policy.windows.observations
        legal = jnp.broadcast_to(
            choices(observations, observations.member(latest)),  # type: ignore[arg-type]
            policy.probs.shape,
        )
        probs = among_legal(policy.probs, policy.fallback, legal)
        policy = dataclasses.replace(policy, probs=probs, fallback=None)
    return TranslatedPolicy(policy, TranslatedWindows(policy.windows, observations, actions))


def in_spaces(policy: Any, observations: Space, actions: Space) -> TranslatedPolicy:
    """A policy that knows only sizes, if its windows suit these spaces."""
    seen = observations.count if isinstance(policy, TablePolicy) else vector_sizes(observations)
    windows = policy.windows
    if (found := (windows.observations, windows.actions)) != (wanted := (seen, actions.sizes)):
        raise InputError(
            f"The policy's observations and actions have sizes {found}, but their spaces need "
            f"{wanted}."
        )
    return translated(policy, observations, actions)

"""The baseline of every environment: legal actions at random."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.products import MultiDiscrete, Product
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.spaces import Box, Space, flattened
from jaxpoac.policies.base import log_certainty, log_chosen

_NO_BOUND = 1e30
"""Spaces often write float32's largest number where they mean infinity."""


@pytree_dataclass
class UniformPolicy:
    """It is its own memory, which keeps only the mask.

    A real entry that lacks a bound on either side is zero, or as near as the other allows.
    """

    actions: Space = static()
    observations: Space = static()

    @property
    def memory(self) -> "UniformPolicy":
        return self

    def first(self, observation: Any) -> Array:
        legal = self.observations.legal(observation)
        return jnp.int32(0) if legal is None else legal

    def advance(self, carry: Array, action: Any, observation: Any) -> Array:
        return self.first(observation)

    def act(self, key: PRNGKeyArray, step: Any, carry: Array) -> Any:
        if not self.observations.masked:
            return _draw(self.actions, key, len(carry))
        logits = jnp.where(carry, jnp.float32(0), -jnp.inf)
        return self.actions.member(jax.random.categorical(key, logits))

    def log_prob(self, step: Any, carry: Array, action: Any) -> Array:
        """Of real actions, a density over the entries that have both bounds."""
        if self.observations.masked:
            probs = carry / carry.sum(axis=-1, keepdims=True, dtype=jnp.float32)
            return log_chosen(probs, self.actions.index(action))
        return _log_density(self.actions, action)


def is_unbounded(space: Space) -> bool:
    return isinstance(space, Box) and not _bounded(space).any()


def _bounded(space: Box) -> Bool[np.ndarray, "*shape"]:
    return np.maximum(*np.abs(space.bounds)) < np.float32(_NO_BOUND)


def _log_density(space: Space, action: Any) -> Array:
    if isinstance(space, Product):
        return jnp.stack([_log_density(*field) for field in space.fields(action)]).sum(axis=0)
    if not isinstance(space, Box):
        size = np.log(getattr(space, "counts", space.sizes)).sum()
        return log_certainty(space.contains(action)) - float(size)
    flat = flattened(space.cast(action), space.shape)
    low, high = (np.array(end.ravel(), ndmin=flat.ndim) for end in _ends(space))
    inside = ((flat >= low) & (flat <= high)).all(axis=-1)
    return log_certainty(inside) - float(np.log((high - low)[high > low]).sum())


def _ends(space: Box) -> list[Float[np.ndarray, "*shape"]]:
    return [np.where(_bounded(space), bound, np.clip(0, *space.bounds)) for bound in space.bounds]


def _draw(space: Space, key: PRNGKeyArray, count: int) -> Any:
    if space.count is not None:
        return space.member(jax.random.randint(key, (count,), 0, space.count, jnp.int32))
    if isinstance(space, Product):
        keys = jax.random.split(key, len(space.parts))
        drawn = zip(space.keys, space.parts, keys, strict=True)
        return space.cast({name: _draw(part, key, count) for name, part, key in drawn})
    if isinstance(space, MultiDiscrete):
        first, sizes = (np.reshape(row, (1, *space.shape)) for row in (space.starts, space.counts))
        return jax.random.randint(key, (count, *space.shape), first, first + sizes, jnp.int32)
    assert isinstance(space, Box)
    low, high = (end[None] for end in _ends(space))
    return jax.random.uniform(key, (count, *space.shape), jnp.float32, low, high)

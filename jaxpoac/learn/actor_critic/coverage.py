"""PROVABLE's bonus, `φᵀ Λₕ⁻¹ φ`, with an ellipse for each step h over what is observed there.

It reads no memory, in which noise makes every episode look new. φ is the next observation,
projected if it is wide, and a 1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.linalg import inverse_root
from jaxpoac.core.projections import gaussian_planes
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.actor_critic.bonuses import BonusBatch

_LARGEST = 1e12
"""Sums of squares of observations up to this size stay within float32."""


class Visits(NamedTuple):
    by_step: Float[Array, "H F F"]
    """Sums of `φφᵀ`."""
    by_entry: Float[Array, " O"]
    """Sums of the squares of a wide observation's entries. For a narrow one it is one zero."""
    discovered: Bool[Array, ""]
    """Whether the last round reached something that few steps have."""


@pytree_dataclass
class Coverage:
    hazard: Float[Array, ""]
    """The chance of dropping an episode at each step, which is no reason to call late steps new."""
    discovery: Float[Array, ""]
    """A bonus that only the first few visits earn."""
    threshold: Float[Array, ""]
    """The ratio of variances, and the deviations, that static does not reach."""
    observed: int = static()
    """The length of an encoded observation."""
    features: int = static()
    """A longer one is projected to so many numbers."""
    ellipses: int = static()
    """Steps that lie this far apart share one."""

    def init(self, key: PRNGKeyArray) -> Visits:
        size = min(self.observed, self.features) + 1
        by_step = jnp.zeros((self.ellipses, size, size), jnp.float32)
        return Visits(by_step, jnp.zeros(self._entries, jnp.float32), jnp.bool_(False))

    def update(
        self, visits: Visits, key: PRNGKeyArray, batch: BonusBatch
    ) -> tuple[Visits, Float[Array, "L N"]]:
        count, features = self.ellipses, self._features(batch)
        step = (batch.time % count).ravel()
        seen = batch.next_memory[..., : self._entries].reshape(len(step), -1)
        squares = seen.clip(-_LARGEST, _LARGEST) ** 2 * float(self.observed > self.features)
        by_step = visits.by_step + _sums(_products(features), step, count).reshape(
            visits.by_step.shape
        )
        by_entry = visits.by_entry + squares.sum(axis=0)

        reached = (1 - self.hazard) ** (jnp.arange(count, dtype=jnp.float32) / 2)
        roots = inverse_root(by_step, 1.0) * reached[:, None, None]
        rows = self._without_static(features, by_step).reshape(len(step), 1, -1)
        leverage = (matmul(rows, roots[step]) ** 2).sum(axis=(1, 2))
        leverage += matmul(squares, jnp.where(by_entry > 0, 1 / by_entry, 0))
        return Visits(by_step, by_entry, leverage.max() > self.discovery), leverage.reshape(
            batch.time.shape
        )

    def _without_static(
        self, features: Float[Array, "L N F"], by_step: Float[Array, "H F F"]
    ) -> Float[Array, "L N F"]:
        """*Static* is a feature whose mean is the same at every step, by an analysis of variance.

        Its ordinary values would only add noise to the bonus, so just its extremes count.
        """
        counts, sums = by_step[:, -1, -1:], by_step[:, -1]
        total, steps = counts.sum().clip(1), (counts > 0).sum(dtype=jnp.float32)
        mean = sums.sum(axis=0, keepdims=True) / total
        variance = jnp.einsum("hff->f", by_step)[None] / total - mean**2
        between = ((sums - counts * mean) ** 2 / counts.clip(1)).sum(axis=0, keepdims=True)
        static = between < self.threshold * (steps - 1) * variance
        ordinary = self.threshold * jnp.sqrt(variance.clip(0))
        noise = (features - mean[None]).clip(-ordinary[None], ordinary[None])
        return features - jnp.where(static[None], noise, 0) * features[..., -1:]

    @property
    def _entries(self) -> int:
        """A projection tells few states apart, so a wide observation's entries count too."""
        # `lax.map` with a batch size fails on a state that has an empty array.
        return self.observed if self.observed > self.features else 1

    def _features(self, batch: BonusBatch) -> Float[Array, "L N F"]:
        seen = batch.next_inputs[..., : self.observed]
        if self.observed > self.features:
            planes = gaussian_planes(self.observed, self.features, self.observed, seed=1)
            seen = matmul(seen, planes[None])
        features = jnp.pad(seen, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        return jnp.where(batch.ends[..., None], 0, features)


def _products(features: Float[Array, "L N F"]) -> Float[Array, "L*N F*F"]:
    return (features[..., None] * features[..., None, :]).reshape(-1, features.shape[-1] ** 2)


def _sums(rows: Float[Array, "B D"], group: Int[Array, " B"], groups: int) -> Float[Array, "G D"]:
    # On a GPU, floats that meet in a cell are added one at a time, and in no fixed order.
    return matmul(jax.nn.one_hot(group, groups, dtype=jnp.float32, axis=0), rows)

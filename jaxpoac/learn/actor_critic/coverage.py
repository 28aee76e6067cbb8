"""PROVABLE's bonus, `φᵀ Λₕ⁻¹ φ`, with an ellipse for each step h over what is observed there.

It reads no memory, in which noise makes every episode look new. φ is the next observation,
projected if it is wide, and a 1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.linalg import inverse_root
from jaxpoac.core.projections import gaussian_planes
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.actor_critic.bonuses import BonusBatch, squared

MOST_ELLIPSES = 128
"""Steps that lie this far apart share one."""
_MOST_FEATURES = 16


class VisitSums(NamedTuple):
    by_step: Float[Array, "H F F"]
    """Sums of `φφᵀ`."""
    by_entry: Float[Array, " O"]
    """Sums of the squares of a wide observation's entries. For a narrow one it is one zero."""


class Visits(NamedTuple):
    everyones: VisitSums
    paid: VisitSums
    """Of the heads that the bonus pays, fading."""


@pytree_dataclass
class Coverage:
    hazard: Float[Array, ""]
    """The chance of dropping an episode at each step, which is no reason to call late steps new."""
    observed: int = static()
    """The length of an encoded observation."""
    horizon: int = static()

    def init(self) -> Visits:
        size = min(self.observed, _MOST_FEATURES) + 1
        by_step = jnp.zeros((min(self.horizon, MOST_ELLIPSES), size, size), jnp.float32)
        return Visits(*[VisitSums(by_step, jnp.zeros(self._entries, jnp.float32))] * 2)

    def update(
        self, visits: Visits, batch: BonusBatch, paid: Bool[Array, "L N"], fading: Float[Array, ""]
    ) -> tuple[Visits, Float[Array, "L N"], Float[Array, ""]]:
        """The next visits, each step's bonus, and the *edge* of the steps that are `paid` it.

        That says, from -1 to 1, how much more they earn than the earlier ones would now.
        """
        count, features = len(visits.paid.by_step), self._features(batch)
        step, own = (batch.time % count).ravel(), paid.ravel()
        products = (features[..., None] * features[..., None, :]).reshape(len(step), -1)
        squares = squared(batch.next_memory[..., : self._entries]).reshape(len(step), -1)
        squares *= float(self.observed > _MOST_FEATURES)
        by_step = _sums(products, jnp.where(own, step + count, step), 2 * count)
        by_entry = matmul(jnp.stack([~own, own]).astype(jnp.float32), squares)
        fresh = VisitSums(by_step.reshape(2, *visits.paid.by_step.shape), by_entry)
        everyones = jax.tree.map(lambda old, new: old + new.sum(axis=0), visits.everyones, fresh)

        roots = inverse_root(everyones.by_step, 1.0)
        reached = (1 - self.hazard) ** jnp.arange(count, dtype=jnp.float32)
        inverses = VisitSums(
            matmul(roots, roots.mT) * reached[:, None, None],
            jnp.where(everyones.by_entry > 0, 1 / everyones.by_entry, 0),
        )
        leverage = (inverses.by_step.reshape(count, -1)[step] * products).sum(axis=1)
        leverage += matmul(squares, inverses.by_entry)

        mean = leverage.sum(where=own) / own.sum(dtype=jnp.float32).clip(1)
        earlier = sum(
            (first * second).sum() for first, second in zip(inverses, visits.paid, strict=True)
        )
        earlier /= visits.paid.by_step[:, -1, -1].sum().clip(1)
        edge = jnp.where(earlier > 0, (mean - earlier) / (mean + earlier), 0)
        kept = jnp.where(own.any(), 1 - fading, 1)
        theirs = jax.tree.map(lambda old, new: kept * old + new[1], visits.paid, fresh)
        return Visits(everyones, theirs), leverage.reshape(paid.shape), edge

    @property
    def _entries(self) -> int:
        """A projection tells few states apart, so a wide observation's entries count too."""
        # `lax.map` with a batch size fails on a state that has an empty array.
        return self.observed if self.observed > _MOST_FEATURES else 1

    def _features(self, batch: BonusBatch) -> Float[Array, "L N F"]:
        seen = batch.next_inputs[..., : self.observed]
        if self.observed > _MOST_FEATURES:
            planes = gaussian_planes(self.observed, _MOST_FEATURES, self.observed, seed=1)
            seen = matmul(seen, planes[None])
        features = jnp.pad(seen, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        return jnp.where(batch.ends[..., None], 0, features)


def _sums(rows: Float[Array, "B D"], group: Int[Array, " B"], groups: int) -> Float[Array, "G D"]:
    # On a GPU, floats that meet in a cell are added one at a time, and in no fixed order.
    return jax.lax.platform_dependent(
        cpu=lambda: jax.ops.segment_sum(rows, group, groups),
        default=lambda: matmul(jax.nn.one_hot(group, groups, dtype=jnp.float32).T, rows),
    )

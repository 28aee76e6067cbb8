"""What the link regression reads of a mix of observations: all of it, or a few numbers.

Mixes are linear in the belief, so they lie in a space of no more dimensions than there are hidden
states. A random projection to that many dimensions keeps them apart.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpoac.core.arithmetic import matmul, short_sum
from jaxpoac.core.projections import signed_basis
from jaxpoac.memory.windows import Windows

_WHOLE_ENTRIES, _SKETCHED_ENTRIES, _MOST_FEATURES = 2**21, 2**23, 12
_MOST_WHOLE_ENTRIES = 160_000_000


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class WholeMix:
    """The features are the mix itself, over D observations or futures."""

    windows: Windows
    size: int

    def own(self) -> Float[Array, "W D"]:
        """Times the features, this is the share of each window's own observation."""
        count = self.windows.observations
        own = jnp.eye(count, dtype=jnp.float32).repeat(self.size // count, axis=1)
        return jnp.tile(own, (self.windows.pasts, 1))

    def constant(self) -> Float[Array, " D"]:
        """Times the features, this is 1."""
        return jnp.ones(self.size, jnp.float32)

    def features(self, mixes: Float[Array, "Z O K"]) -> Float[Array, "W D K"]:
        return jnp.repeat(mixes, self.windows.observations, axis=0)

    def link(self, parts: Float[Array, "W D K"]) -> Float[Array, "Z O K"]:
        """The transpose of `features`."""
        shape = self.windows.pasts, self.windows.observations, *parts.shape[1:]
        return short_sum(parts.reshape(shape), axis=1)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class SketchedMix(WholeMix):
    """The share of the window's own observation, a constant, and random projections.

    With one feature, windows are taken for states.
    """

    def own(self) -> Float[Array, "W D"]:
        return jnp.eye(1, self.size, dtype=jnp.float32).repeat(self.windows.count, axis=0)

    def constant(self) -> Float[Array, " D"]:
        return self.windows.observations**0.5 * jnp.eye(1, self.size, 1, dtype=jnp.float32)[0]

    def basis(self) -> Float[np.ndarray, "O D-1"]:
        return signed_basis(self.windows.observations, self.size - 1)

    def features(self, mixes: Float[Array, "Z O K"]) -> Float[Array, "W D K"]:
        own = mixes.reshape(self.windows.count, 1, -1)
        return jnp.concatenate([own, super().features(matmul(self.basis().T, mixes))], axis=1)

    def link(self, parts: Float[Array, "W D K"]) -> Float[Array, "Z O K"]:
        shared = matmul(self.basis(), super().link(parts[:, 1:]))
        return parts[:, 0].reshape(shared.shape) + shared


def sketch_for(windows: Windows, horizon: int) -> WholeMix | None:
    """The whole mix where its regression is small, and otherwise as many features as fit.

    None where no projection fits, and the whole regression would take gigabytes.
    """
    observations = windows.observations
    entries = horizon * windows.count * windows.actions * observations
    if observations <= _MOST_FEATURES or entries * observations <= _WHOLE_ENTRIES:
        return WholeMix(windows, observations)
    size = int(np.clip(_SKETCHED_ENTRIES // entries, 1, _MOST_FEATURES))
    if size <= 2 and entries * observations > _MOST_WHOLE_ENTRIES:
        return None
    return SketchedMix(windows, size)

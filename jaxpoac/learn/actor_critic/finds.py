"""Holding on to a find. It soon stops being new, and may be lost before it is imitated.

A *prize* is a reward far above those that the greedy head has met lately, and a *find* is the
latest episode with one, unless an earlier one that is still unfamiliar paid more. Its observations
are remembered by their hashes, or *marks*.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxpoac.core.pytrees import select

_PRIZE_GAP, _STILL_FAMILIAR = 2, 0.9
_MOST_MARKS = 128


class Finds(NamedTuple):
    familiar: Float[Array, ""]
    """The size of the greedy head's largest reward, fading."""
    trails: UInt32[Array, "C N"]
    """The marks of each environment's last steps."""
    path: UInt32[Array, " C"]
    """Those of the find's, up to its prize."""
    steps: Int[Array, ""]
    prize: Float[Array, ""]
    """How many steps the find took, and what the last paid. Both are zero until there is one."""

    @classmethod
    def blank(cls, envs: int, horizon: int) -> "Finds":
        trails = jnp.zeros((min(horizon, _MOST_MARKS), envs), jnp.uint32)
        return cls(jnp.float32(0), trails, trails[:, 0], jnp.int32(0), jnp.float32(0))

    @property
    def unfamiliar(self) -> Bool[Array, ""]:
        """Whether the find's reward would be a prize now."""
        return self.prize > _PRIZE_GAP * self.familiar

    def after(
        self,
        reward: Float[Array, "L N"],
        marks: UInt32[Array, "L N"],
        time: Int[Array, "L N"],
        greedy: Bool[Array, " N"],
    ) -> tuple["Finds", Bool[Array, "L N"]]:
        """The next state, and the round's prizes."""
        familiar = jnp.abs(reward).max(where=greedy[None], initial=_STILL_FAMILIAR * self.familiar)
        prizes = reward > _PRIZE_GAP * familiar
        row, env = jnp.unravel_index(reward.argmax(), reward.shape)
        trails, length = jnp.concatenate([self.trails, marks]), len(self.path)
        path = jax.lax.dynamic_slice_in_dim(trails[:, env], row + 1, length)
        found = Finds(familiar, trails[-length:], path, time[row, env] + 1, reward[row, env])
        kept = self._replace(familiar=familiar, trails=found.trails)
        lesser = kept.unfamiliar & (found.prize < self.prize)
        return select(prizes.any() & ~lesser, found, kept), prizes

    def retraced(self, marks: UInt32[Array, "L N"], time: Int[Array, "L N"]) -> Bool[Array, "L N"]:
        """Which steps saw what the find saw at the same time. Under real noise, none does."""
        before, length = self.steps - 1 - time, len(self.path)
        same = marks == self.path[::-1][before.clip(0, length - 1)]
        return same & (before > 0) & (before < length)


def marks_of(observations: Any) -> UInt32[Array, "L N"]:
    leaves = jax.tree.leaves(observations)
    entries = jnp.concatenate([jnp.float32(own).reshape(*own.shape[:2], -1) for own in leaves], 2)
    bits = jax.lax.bitcast_convert_type(entries, jnp.uint32)
    weights = np.random.RandomState(2).randint(2**32, size=bits.shape[2], dtype=np.uint32) | 1
    # A small whole number's low bits are all zero, and a product would keep few of the others.
    return ((bits ^ (bits >> 16)) * weights[None, None]).sum(axis=2, dtype=jnp.uint32)

"""Holding on to a find. It soon stops being new, and may be lost before it is imitated.

A *prize* is a reward far above those that the greedy head has met lately, and a *find* is the
latest episode with one. Its observations are remembered by one number each, their *marks*.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import select

_PRIZE_GAP, _STILL_FAMILIAR = 2, 0.9
MOST_MARKS = 128
_SAME_MARK = 1e-5


class Finds(NamedTuple):
    familiar: Float[Array, ""]
    """The size of the greedy head's largest reward, fading."""
    trails: Float[Array, "C N"]
    """The marks of each environment's last steps."""
    path: Float[Array, " C"]
    """Those of the find's, up to its prize."""
    steps: Int[Array, ""]
    prize: Float[Array, ""]
    """How many steps the find took, and what the last paid. Both are zero until there is one."""

    @classmethod
    def blank(cls, streams: int, horizon: int) -> "Finds":
        trails = jnp.zeros((min(horizon, MOST_MARKS), streams), jnp.float32)
        return cls(jnp.float32(0), trails, trails[:, 0], jnp.int32(0), jnp.float32(0))

    @property
    def unfamiliar(self) -> Bool[Array, ""]:
        """Whether the find's reward would be a prize now."""
        return self.prize > _PRIZE_GAP * self.familiar

    def after(
        self,
        reward: Float[Array, "L N"],
        marks: Float[Array, "L N"],
        time: Int[Array, "L N"],
        greedy: Bool[Array, " N"],
    ) -> tuple["Finds", Bool[Array, "L N"]]:
        """The next state, and the round's prizes."""
        familiar = jnp.abs(reward).max(where=greedy[None], initial=_STILL_FAMILIAR * self.familiar)
        prizes = reward > _PRIZE_GAP * familiar
        row, stream = jnp.unravel_index(reward.argmax(), reward.shape)
        trails, length = jnp.concatenate([self.trails, marks]), len(self.path)
        path = jax.lax.dynamic_slice_in_dim(trails[:, stream], row + 1, length)
        found = Finds(familiar, trails[-length:], path, time[row, stream] + 1, reward[row, stream])
        kept = self._replace(familiar=familiar, trails=found.trails)
        return select(prizes.any(), found, kept), prizes

    def retraced(self, marks: Float[Array, "L N"], time: Int[Array, "L N"]) -> Bool[Array, "L N"]:
        """Which steps saw what the find saw at the same time. Under real noise, none does."""
        before, length = self.steps - 1 - time, len(self.path)
        same = jnp.isclose(marks, self.path[::-1][before.clip(0, length - 1)], _SAME_MARK, 0)
        return same & (before > 0) & (before < length)


def marks_of(observations: Float[Array, "L N O"]) -> Float[Array, "L N"]:
    line = np.random.RandomState(2).normal(size=observations.shape[-1])
    return matmul(observations, np.float32(line))

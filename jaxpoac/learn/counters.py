"""Counts of environment steps. JAX's integers have 32 bits, so a large count takes two."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, UInt32

from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.core.spaces import MAX_COUNT

MAX_STEPS = 10**15
"""The commands read numbers as floats, which are whole up to here."""


@pytree_dataclass
class WideCount:
    """`high * 2³² + low`. Outside `jit`, `int` and `numpy.asarray` give it exactly."""

    high: UInt32[Array, "*shape"]
    low: UInt32[Array, "*shape"]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Int[np.ndarray, "*shape"]:
        high, low = (np.asarray(word, np.int64) for word in (self.high, self.low))
        return np.asarray((high << 32) + low, dtype)

    def __getitem__(self, index: Any) -> "WideCount":
        return WideCount(self.high[index], self.low[index])

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __repr__(self) -> str:
        concrete = isinstance(self.low, np.ndarray | np.generic) or hasattr(self.low, "is_ready")
        return str(np.asarray(self)) if concrete else f"WideCount({self.high}, {self.low})"


StepCount = Int[Array, "*shape"] | WideCount


def no_steps(shape: tuple[int, ...], wide: bool) -> StepCount:
    if wide:
        return WideCount(jnp.zeros(shape, jnp.uint32), jnp.zeros(shape, jnp.uint32))
    return jnp.zeros(shape, jnp.int32)


def with_steps(count: StepCount, more: Int[Array, ""]) -> StepCount:
    """A plain count stops at the largest int32, where it would wrap."""
    if not isinstance(count, WideCount):
        return count + jnp.minimum(more, MAX_COUNT - count)
    low = count.low + more.astype(jnp.uint32)
    return WideCount(count.high + (low < count.low).astype(jnp.uint32), low)

"""What an observation or an action is: how to check one, count them and show one to a network."""

import abc
import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxpoac.core.errors import InputError, check_count

Sizes = int | tuple[int, ...]
"""A space as users write it: a count of discrete values, or the shape of a real array."""


class Space(abc.ABC):
    """A set of values. Spaces are hashable, and their methods take any leading batch axes."""

    @property
    @abc.abstractmethod
    def sizes(self) -> Sizes: ...

    @property
    @abc.abstractmethod
    def count(self) -> int | None:
        """How many members there are; None if they cannot be counted."""

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """The length of an encoded member."""

    @abc.abstractmethod
    def blank(self) -> Any:
        """One member, for tracing and padding."""

    @abc.abstractmethod
    def cast(self, values: Any) -> Any:
        """`values` in the dtype that learners use."""

    @abc.abstractmethod
    def contains(self, values: Any) -> Bool[Array, "*batch"]: ...

    @abc.abstractmethod
    def encode(self, values: Any) -> Float[Array, "*batch width"]: ...

    def check(self, field: str, values: Any, axes: dict[str, int]) -> Any:
        """A user's array of members, cast, if it has these leading axes and a fitting dtype."""
        try:
            array = values if isinstance(values, jax.Array) else np.asarray(values)
        except ValueError:
            raise InputError(f"{field} must be rectangular. Pad the shorter episodes.") from None
        entry, counted = self.blank().shape, self.count is not None
        if array.shape != (shape := (*axes.values(), *entry)):
            layout = ", ".join([*axes, *map(str, entry)])
            raise InputError(f"{field} has shape {array.shape}; expected [{layout}] = {shape}.")
        if not is_real(array.dtype, whole=counted):
            wanted = "integers" if counted else "real numbers"
            raise InputError(f"{field} has dtype {array.dtype}; expected {wanted}.")
        return self.cast(array)


@dataclasses.dataclass(frozen=True)
class Discrete(Space):
    """The integers from 0 to `n - 1`. They are encoded one-hot."""

    n: int

    @property
    def sizes(self) -> int:
        return self.n

    count = width = sizes

    def blank(self) -> Int[Array, ""]:
        return jnp.int32(0)

    def cast(self, values: ArrayLike) -> Int[Array, "*batch"]:
        return jnp.asarray(values, jnp.int32)

    def contains(self, values: Any) -> Bool[Array, "*batch"]:
        return (values >= 0) & (values < self.n)

    def encode(self, values: ArrayLike) -> Float[Array, "*batch width"]:
        return jax.nn.one_hot(values, self.n, dtype=jnp.float32)


@dataclasses.dataclass(frozen=True)
class Box(Space):
    """Finite real arrays of one shape. They are encoded flat."""

    shape: tuple[int, ...]

    count = None

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.shape

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def blank(self) -> Float[Array, "*shape"]:
        return jnp.zeros(self.shape, jnp.float32)

    def cast(self, values: ArrayLike) -> Float[Array, "..."]:
        return jnp.asarray(values, jnp.float32)

    def contains(self, values: Any) -> Bool[Array, "*batch"]:
        return jnp.isfinite(self.encode(values)).all(axis=-1)

    def encode(self, values: ArrayLike) -> Float[Array, "*batch width"]:
        array = self.cast(values)
        return array.reshape(*array.shape[: array.ndim - len(self.shape)], self.width)


def as_space(space: Space | Sizes, field: str = "space") -> Space:
    """A space from a count or a shape, which a refusal calls `field`."""
    if isinstance(space, Space):
        return space
    if isinstance(space, tuple | list):
        return Box(tuple(check_count(f"Each size in {field}", size) for size in space))
    return Discrete(check_count(field, space))


def is_real(dtype: Any, whole: bool = False) -> bool:
    """Whether `dtype` holds real numbers or, if `whole`, integers. Booleans count as both."""
    kinds = (jnp.bool_, jnp.integer) if whole else (jnp.bool_, jnp.integer, jnp.floating)
    return any(jnp.issubdtype(dtype, kind) for kind in kinds)

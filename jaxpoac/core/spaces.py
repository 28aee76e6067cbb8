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
from jaxpoac.core.origins import NEAR, from_origin, refuse_offsets

Sizes = int | tuple[int, ...]
"""A space as users write it: a count of discrete values, or the shape of a real array."""

MAX_COUNT = 2**31 - 1
FARTHEST = 1e30
"""No encoded entry is larger. A bound this far out stands for none."""


class Space(abc.ABC):
    """A set of values. Spaces are hashable, and their methods take any leading batch axes."""

    @property
    def sizes(self) -> Sizes:
        """The count or, without one, the shape: of the encoding, where members are not arrays."""
        return self.count or (self.width,)

    @property
    @abc.abstractmethod
    def count(self) -> int | None:
        """How many members there are; None if they are real, or too many to number in int32."""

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

    def contains_finite(self, values: Any) -> Bool[Array, "*batch"]:
        """The test for actions, which may never be infinite."""
        valid = self.contains(values)
        for leaf in jax.tree.leaves(self.cast(values)):
            valid &= jnp.isfinite(leaf).all(axis=tuple(range(jnp.ndim(valid), leaf.ndim)))
        return valid

    def batch_shape(self, values: Any) -> tuple[int, ...]:
        return jax.eval_shape(self.contains, values).shape

    def index(self, values: Any) -> Int[Array, "*batch"]:
        """The members' numbers, from 0 to `count - 1`."""
        raise InputError(f"The members of {self} cannot be numbered.")

    def member(self, index: Int[ArrayLike, "*batch"]) -> Any:
        """The inverse of `index`."""
        raise InputError(f"The members of {self} cannot be numbered.")

    @property
    def masked(self) -> bool:
        """Whether these observations say which actions are legal."""
        return False

    def legal(self, observation: Any) -> Bool[Array, "*batch A"] | None:
        """Which actions may be taken, by their `index`. None unless the space is `masked`."""
        return None

    def check(self, field: str, values: Any, axes: dict[str, int]) -> Any:
        """A user's array of members, cast, if it has these leading axes and a fitting dtype."""
        try:
            array = values if isinstance(values, jax.Array) else np.asarray(values)
        except ValueError:
            raise InputError(f"{field} must be rectangular. Pad the shorter episodes.") from None
        blank = self.blank()
        entry, counted = blank.shape, blank.dtype == jnp.int32
        if array.shape != (shape := (*axes.values(), *entry)):
            layout = ", ".join([*axes, *map(str, entry)])
            raise InputError(f"{field} has shape {array.shape}; expected [{layout}] = {shape}.")
        if not is_real(array.dtype, whole=counted):
            wanted = "integers" if counted else "real numbers"
            raise InputError(f"{field} has dtype {array.dtype}; expected {wanted}.")
        if isinstance(self, Box) and field.startswith("observations"):
            if isinstance(array, np.ndarray) and not self.origin:
                refuse_offsets(f"{field}[:, :]", array, entry)
        elif counted and not np.can_cast(array.dtype, np.int32):
            # The cast alone would wrap 2³² round to 0, which is a member.
            least = max(np.iinfo(array.dtype).min, -MAX_COUNT)
            array = array.clip(least, MAX_COUNT)
        return self.cast(array)


@dataclasses.dataclass(frozen=True)
class Discrete(Space):
    """The integers from 0 to `n - 1`. They are encoded one-hot."""

    n: int

    @property
    def count(self) -> int:
        return self.n

    width = count

    def blank(self) -> Int[Array, ""]:
        return jnp.int32(0)

    def cast(self, values: ArrayLike) -> Int[Array, "*batch"]:
        return jnp.asarray(values, jnp.int32)

    def index(self, values: ArrayLike) -> Int[Array, "*batch"]:
        return self.cast(values)

    def member(self, index: Int[ArrayLike, "*batch"]) -> Int[Array, "*batch"]:
        return self.cast(index)

    def contains(self, values: Any) -> Bool[Array, "*batch"]:
        return (values >= 0) & (values < self.n)

    def encode(self, values: ArrayLike) -> Float[Array, "*batch width"]:
        return jax.nn.one_hot(values, self.n, dtype=jnp.float32)


@dataclasses.dataclass(frozen=True)
class Box(Space):
    """Real arrays of one shape. They are encoded flat, and clipped to `FARTHEST` in size.

    Bounds are advice for whoever chooses actions. `contains` takes any finite number, because many
    environments break their own. It takes an infinite one only on a side with no bound.
    """

    shape: tuple[int, ...]
    low: tuple[float, ...] = (-math.inf,)
    high: tuple[float, ...] = (math.inf,)
    """Each bound is flat, or one number for every entry."""
    pixels: bool = False
    """Whether entries run from 0 to 255. They are then encoded from 0 to 1."""
    origin: tuple[float, ...] = ()
    """Flat, or empty for zeros. `cast` measures readings from it, before it rounds them."""

    count = None

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.shape

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def bounds(self) -> tuple[Float[np.ndarray, "*shape"], Float[np.ndarray, "*shape"]]:
        low, high = (np.array(bound, np.float32) for bound in (self.low, self.high))
        return np.resize(low, self.shape), np.resize(high, self.shape)

    def blank(self) -> Float[Array, "*shape"]:
        return jnp.zeros(self.shape, jnp.float32)

    def cast(self, values: ArrayLike) -> Float[Array, "..."]:
        if not self.origin:
            return jnp.asarray(values, jnp.float32)
        given = values if isinstance(values, jax.Array) else np.asarray(values)
        origin = np.broadcast_to(np.reshape(self.origin, self.shape), given.shape)
        if given.dtype != np.float32:
            return jnp.asarray(from_origin(given, origin), jnp.float32)
        # These have been cast already, unless the caller has rounded a reading itself.
        shifted = given - origin.astype(np.float32)
        return jnp.where(abs(shifted) < np.float32(NEAR * abs(origin)), shifted, given)

    def contains(self, values: Any) -> Bool[Array, "*batch"]:
        flat = flattened(self.cast(values), self.shape)
        low, high = (np.array(bound.ravel(), ndmin=flat.ndim) for bound in self.bounds)
        above, below = (flat > -jnp.inf) | (low <= -FARTHEST), (flat < jnp.inf) | (high >= FARTHEST)
        return (above & below & ~jnp.isnan(flat)).all(axis=-1)

    def encode(self, values: ArrayLike) -> Float[Array, "*batch width"]:
        flat = flattened(self.cast(values), self.shape).clip(-FARTHEST, FARTHEST)
        return flat / 255 if self.pixels else flat


def flattened(array: Array, shape: tuple[int, ...]) -> Array:
    """`array` with its last axes, which are `shape`, as one."""
    return array.reshape(*array.shape[: array.ndim - len(shape)], math.prod(shape))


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

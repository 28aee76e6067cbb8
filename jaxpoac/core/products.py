"""Spaces with several parts. Members are numbered with the last part changing fastest."""

import dataclasses
import functools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxpoac.core.errors import InputError
from jaxpoac.core.spaces import MAX_COUNT, Box, Space, flattened

MASK_FIELD = "action_mask"
_MASK_ADVICE = (
    "Every observation of this environment must hold its mask. One from Gymnasium's info goes "
    'in as {"observation": obs, "action_mask": info["action_mask"]}, or as a field of a dict obs.'
)


@dataclasses.dataclass(frozen=True)
class MultiDiscrete(Space):
    """Integer arrays whose flat entry i takes `counts[i]` values, from `starts[i]` up.

    They are encoded as one one-hot vector per entry.
    """

    counts: tuple[int, ...]
    starts: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def count(self) -> int | None:
        return _joint_count(self.counts)

    @property
    def width(self) -> int:
        return sum(self.counts)

    def blank(self) -> Int[Array, "*shape"]:
        return self.cast(np.reshape(self.starts, self.shape))

    def cast(self, values: ArrayLike) -> Int[Array, "..."]:
        return jnp.asarray(values, jnp.int32)

    def contains(self, values: Any) -> Bool[Array, "*batch"]:
        digits = self._digits(values)
        return ((digits >= 0) & (digits < _along(self.counts, digits))).all(axis=-1)

    def encode(self, values: ArrayLike) -> Float[Array, "*batch width"]:
        digits = self._digits(values)[..., np.repeat(np.arange(len(self.counts)), self.counts)]
        ranges = np.concatenate([np.arange(count) for count in self.counts])
        return (digits == _along(ranges, digits)).astype(jnp.float32)

    def index(self, values: ArrayLike) -> Int[Array, "*batch"]:
        digits = self._digits(values)
        return (digits * _along(_strides(self, self.counts), digits)).sum(-1, dtype=jnp.int32)

    def member(self, index: Int[ArrayLike, "*batch"]) -> Int[Array, "..."]:
        column = self.cast(index)[..., None]
        strides = _along(_strides(self, self.counts), column)
        flat = column // strides % _along(self.counts, column) + _along(self.starts, column)
        return flat.reshape((*column.shape[:-1], *self.shape))

    def _digits(self, values: ArrayLike) -> Int[Array, "*batch K"]:
        flat = flattened(self.cast(values), self.shape)
        return flat - _along(self.starts, flat)


@dataclasses.dataclass(frozen=True)
class Product(Space):
    """Tuples, whose `keys` are positions, or dicts and dataclasses, whose `keys` are names.

    A field that `keys` leaves out is never read. One named `action_mask` gives the legal actions.
    So does a mask in the first part of a tuple, as in the pair of an observation and a reward.
    """

    keys: tuple[Any, ...]
    parts: tuple[Space, ...]
    container: tuple[Any, ...] = ()
    """Holds the `PyTreeDef` of a user's own type, if any. That cannot be compared with None."""

    @property
    def count(self) -> int | None:
        return _joint_count([part.count for part in self.parts])

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def masked(self) -> bool:
        return MASK_FIELD in self.keys or (self.keys[0] == 0 and self.parts[0].masked)

    def legal(self, observation: Any) -> Bool[Array, "*batch A"] | None:
        if MASK_FIELD in self.keys:
            mask = field_of(observation, MASK_FIELD)
            combined = self.parts[self.keys.index(MASK_FIELD)].legal(mask)
            return jnp.asarray(mask, bool) if combined is None else combined
        return self.parts[0].legal(field_of(observation, 0)) if self.masked else None

    def blank(self) -> Any:
        return self.build(part.blank() for part in self.parts)

    def cast(self, values: Any) -> Any:
        return self.build(part.cast(value) for part, value in self.fields(values))

    def contains(self, values: Any) -> Bool[Array, "*batch"]:
        found = (part.contains(value) for part, value in self.fields(values))
        return functools.reduce(operator.and_, found)

    def encode(self, values: Any) -> Float[Array, "*batch width"]:
        return jnp.concatenate([part.encode(value) for part, value in self.fields(values)], -1)

    def index(self, values: Any) -> Int[Array, "*batch"]:
        strides = _strides(self, [part.count for part in self.parts])
        digits = (part.index(value) for part, value in self.fields(values))
        return functools.reduce(operator.add, map(operator.mul, digits, strides))

    def member(self, index: Int[ArrayLike, "*batch"]) -> Any:
        counts: Any = [part.count for part in self.parts]
        return self.build(
            part.member(jnp.asarray(index, jnp.int32) // stride % count)
            for part, stride, count in zip(self.parts, _strides(self, counts), counts, strict=True)
        )

    def check(self, field: str, values: Any, axes: dict[str, int]) -> Any:
        if isinstance(values, np.ndarray | jax.Array):
            problem = f"{field} is one array; expected one for each of {self.keys}."
            raise InputError(f"{problem} {_MASK_ADVICE}" if self.masked else problem)
        return self.build(
            part.check(f"{field}[{key!r}]", field_of(values, key, field), axes)
            for key, part in zip(self.keys, self.parts, strict=True)
        )

    def fields(self, values: Any) -> Iterable[tuple[Space, Any]]:
        """Each part, with its field of `values`."""
        return zip(self.parts, (field_of(values, key) for key in self.keys), strict=True)

    def build(self, values: Iterable[Any]) -> Any:
        """A member, from a value for each part."""
        fields = dict(zip(self.keys, values, strict=True))
        if self.container:
            return self.container[0].unflatten(fields.values())
        if all(isinstance(key, int) for key in self.keys):
            return tuple(map(fields.get, range(max(self.keys) + 1)))
        return fields


def has_real_part(space: Space) -> bool:
    if isinstance(space, Product):
        return any(map(has_real_part, space.parts))
    return space.count is None and not isinstance(space, MultiDiscrete)


def array_fields(
    space: Space, value: Any, name: str = "observation"
) -> Iterator[tuple[str, Space, Any]]:
    """The name, the space and the value of each array in a member."""
    # A space with a mask function holds the plain one.
    if not isinstance(space := getattr(space, "space", space), Product):
        yield name, space, value
        return
    for key, part in zip(space.keys, space.parts, strict=True):
        yield from array_fields(part, field_of(value, key), f"{name}[{key!r}]")


def origins_of(space: Space) -> list[Float[np.ndarray, " K"]]:
    """For each of `array_fields`. One zero stands for none."""
    if isinstance(space, Product):
        return [origin for part in space.parts for origin in origins_of(part)]
    return [np.array(getattr(space, "origin", ()) or [0.0])]


def with_origins(space: Space, origins: Iterable[Float[np.ndarray, " K"]] = ()) -> Any:
    """The inverse of `origins_of`. By default no box keeps its origin."""
    origins = iter(origins)
    if isinstance(space, Product):
        parts = tuple(with_origins(part, origins) for part in space.parts)
        return dataclasses.replace(space, parts=parts)
    own = next(origins, np.zeros(1))
    flat = tuple(own.tolist()) if own.any() else ()
    return dataclasses.replace(space, origin=flat) if isinstance(space, Box) else space


def by_sorted_keys(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    """JAX sorts a dict's keys, so those that have no order, such as an enum's, become text."""
    try:
        return {key: fields[key] for key in sorted(fields)}
    except TypeError:
        if len(named := {str(key): fields[key] for key in fields}) < len(fields):
            raise InputError(f"The keys {[*fields]} have no order, and two read alike.") from None
        return dict(sorted(named.items()))


def own_key(values: Any, key: Any) -> Any:
    """The key of `values` that `by_sorted_keys` calls `key`."""
    renamed = isinstance(values, Mapping) and key not in values
    return next((own for own in values if str(own) == key), key) if renamed else key


def field_of(values: Any, key: Any, name: str = "The value") -> Any:
    try:
        by_item = isinstance(values, Mapping) or isinstance(key, int)
        return values[own_key(values, key)] if by_item else getattr(values, key)
    except (AttributeError, LookupError, TypeError):
        problem = f"{name}, a {type(values).__name__}, has no field {key!r}."
        raise InputError(f"{problem} {_MASK_ADVICE}" if key == MASK_FIELD else problem) from None


def _joint_count(counts: Sequence[Any]) -> int | None:
    return None if None in counts or (total := math.prod(counts)) > MAX_COUNT else total


def _strides(space: Space, counts: Sequence[Any]) -> list[int]:
    if space.count is None:
        raise InputError(f"The members of {space} cannot be numbered.")
    return [math.prod(counts[place + 1 :]) for place in range(len(counts))]


def _along(numbers: Any, array: Array) -> Int[np.ndarray, "..."]:
    """`numbers` on the last of as many axes as `array` has."""
    return np.array(numbers, np.int32, ndmin=array.ndim)

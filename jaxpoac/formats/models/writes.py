"""Tables as model files give them: writes with wildcards, of which the last to a cell wins."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from jaxpoac.core.errors import InputError
from jaxpoac.models.sparse import check_nonzeros

Place = Int[np.ndarray, " N"] | int | None
"""Along one axis: an index for each value, one index for all, or None for every index."""

_MOST_CELLS = 2**62
_QUICK_CELLS = 2**24


def as_index(places: Sequence[Place]) -> tuple[Any, ...]:
    return tuple([slice(None) if at is None else at for at in places])


class _Write(NamedTuple):
    places: Sequence[Place]
    values: Any


class _Sorted(NamedTuple):
    """The last writes that name the same axes. A key is a flat index, with 0 on the other axes."""

    axes: tuple[int, ...]
    keys: Int[np.ndarray, " N"]
    values: Float[np.ndarray, " N"]
    orders: Int[np.ndarray, " N"]


class Writes:
    """A table whose cells are zero until they are written. Read it only after the last write."""

    def __init__(self, shape: Sequence[int], title: str) -> None:
        if math.prod(shape) > _MOST_CELLS:
            raise InputError(f"{title} has more than 2^62 cells, which is the limit.")
        self.shape, self.title = tuple(shape), title
        self._strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._writes: list[_Write] = []
        self._sorted: list[_Sorted] | None = None

    def write(self, places: Sequence[Place], values: Any) -> None:
        self._writes.append(_Write(places, values))

    def write_block(self, places: Sequence[Place], axes: Sequence[int], values: np.ndarray) -> None:
        """`values` has one axis for each of `axes`, whose `places` are None."""
        self.write(places, 0.0)
        cells = dict(zip(axes, np.nonzero(values), strict=True))
        self.write([cells.get(axis, at) for axis, at in enumerate(places)], values[values != 0])

    def at(
        self, cells: Sequence[Int[np.ndarray, " N"] | None]
    ) -> tuple[Float[np.ndarray, " N"], Int[np.ndarray, " N"]]:
        """Each cell's value, and the number of the write that set it, or else -1.

        Where `cells` has None for an axis, the writes that name that axis are left out.
        """
        count = len(next(index for index in cells if index is not None))
        values, orders = np.zeros(count), np.full(count, -1)
        for group in self._groups():
            if all(cells[axis] is not None for axis in group.axes):
                keys = self._keys(cells, group.axes, count)
                found = np.searchsorted(group.keys, keys).clip(max=len(group.keys) - 1)
                later = (group.keys[found] == keys) & (group.orders[found] > orders)
                found = found[later]
                values[later], orders[later] = group.values[found], group.orders[found]
        return values, orders

    def may_vary_last(self, cells: Sequence[Int[np.ndarray, " N"]]) -> np.ndarray:
        """For cells without their last axis, whether any write that names it reaches them."""
        reached = np.zeros(len(cells[0]), bool)
        for group in self._groups():
            if len(cells) in group.axes:
                keys = self._keys(cells, group.axes[:-1], len(reached))
                reached |= np.isin(keys, group.keys - group.keys % self.shape[-1])
        return reached

    def nonzeros(self) -> int:
        """At most this many."""
        return sum(
            int(np.count_nonzero(group.values)) * math.prod(self._wild(group).values())
            for group in self._groups()
        )

    def dense(self) -> np.ndarray:
        table = np.zeros(self.shape)
        for places, values in self._writes:
            if not isinstance(values, float):
                wild = [axis for axis, at in enumerate(places) if at is None]
                named = tuple(at for at in places if at is not None)
                np.moveaxis(table, wild, range(len(wild)))[(..., *named)] = values
            else:
                table[as_index(places)] = values
        return table

    def rows(self) -> csr_array:
        """With a column for each index of the last axis."""
        shape = math.prod(self.shape[:-1]), self.shape[-1]
        if math.prod(shape) <= _QUICK_CELLS:
            return csr_array(self.dense().reshape(shape))
        check_nonzeros(self.title, self.nonzeros() + shape[0])
        candidates = [np.zeros(0, int)]
        for group in self._groups():
            keys = group.keys[group.values != 0]
            for axis, size in self._wild(group).items():
                keys = (keys[:, None] + self._strides[axis] * np.arange(size)).ravel()
            candidates.append(keys)
        keys = np.sort(np.concatenate(candidates))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        chunks = np.array_split(keys, 1 + len(keys) // 2**20)
        values = np.concatenate([self.at(np.unravel_index(part, self.shape))[0] for part in chunks])
        return csr_array((values[values != 0], np.divmod(keys[values != 0], shape[1])), shape)

    def _wild(self, group: _Sorted) -> dict[int, int]:
        return {axis: size for axis, size in enumerate(self.shape) if axis not in group.axes}

    def _keys(self, cells: Sequence[Any], axes: Sequence[int], count: int) -> np.ndarray:
        terms = (cells[axis] * np.int64(self._strides[axis]) for axis in axes)
        return sum(terms, np.zeros(count, np.int64))

    def _groups(self) -> list[_Sorted]:
        if self._sorted is None:
            alike = defaultdict(list)
            for order, (places, _) in enumerate(self._writes):
                named = [axis for axis, at in enumerate(places) if at is not None]
                alike[tuple(named)].append(order)
            groups = (self._sort(axes, orders) for axes, orders in alike.items())
            self._sorted = [group for group in groups if len(group.keys)]
        return self._sorted

    def _sort(self, axes: tuple[int, ...], orders: list[int]) -> _Sorted:
        writes: list[Any] = [self._writes[order] for order in orders]
        keys = [sum([places[axis] * self._strides[axis] for axis in axes]) for places, _ in writes]
        values: Any = [write.values for write in writes]
        # Most writes are to one cell, and joining those as arrays would be slow.
        single = [isinstance(value, float) for value in values]
        sizes = [1 if alone else len(value) for alone, value in zip(single, values, strict=True)]
        flat, values = map(np.array if all(single) else np.hstack, (keys, values))
        numbers = np.repeat(orders, sizes)
        distinct, last = np.unique(flat[::-1], return_index=True)
        return _Sorted(axes, distinct, values[::-1][last], numbers[::-1][last])

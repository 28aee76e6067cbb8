"""Spaces as other libraries declare them, known by their attributes, turned into ours."""

import logging
import math
import numbers
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.masks import MaskField
from jaxpoac.core.products import MASK_FIELD, MultiDiscrete, Product, by_sorted_keys
from jaxpoac.core.spaces import Box, Discrete, Space, as_space

_log = logging.getLogger(__name__)
_COUNTS = ("nvec", "num_values", "n")
_BOUNDS = (("low", "high"), ("minimum", "maximum"))


def convert_space(space: Any, field: str = "space") -> Space:
    """From a count, a shape, another library's space, or a dict or tuple of these."""
    if isinstance(space, Space):
        return space
    # Gymnasium's OneOf has `spaces` too, but its members hold only one of them.
    composite = type(space).__name__ != "OneOf" and hasattr(space, "spaces")
    parts = space.spaces if composite else space
    if isinstance(parts, Mapping):
        return _product(by_sorted_keys(parts), field)
    if isinstance(parts, tuple | list) and not all(isinstance(p, numbers.Real) for p in parts):
        return _product(dict(enumerate(parts)), field)
    if is_counted(space):
        return _counts(space, field)
    if _bounds(space):
        return convert_box(space, as_space(np.ravel(space.shape).tolist(), field).sizes)
    if hasattr(space, "sample"):
        raise InputError(
            f"{field} must be Discrete, MultiDiscrete, MultiBinary, Box, or a Tuple or Dict of "
            f"these, not {space}."
        )
    return as_space(space, field)


def is_counted(space: Any) -> bool:
    return any(hasattr(space, name) for name in _COUNTS)


def convert_box(box: Any, shape: Any) -> Box:
    """A declared box as one of `shape`. Bounds that are traced, or fit no such shape, are lost."""

    def flat(bound: Any, absent: float) -> tuple[float, ...]:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(bound)):
            return (absent,)
        array = np.asarray(bound, np.float64)
        if len(distinct := np.unique(array)) == 1:
            return (distinct.item(),)
        fits = array.shape == shape[len(shape) - array.ndim :]
        return tuple(np.broadcast_to(array, shape).ravel().tolist()) if fits else (absent,)

    low, high = map(flat, _bounds(box), (-math.inf, math.inf))
    pixels = np.dtype(getattr(box, "dtype", None)) == np.uint8 and high == (255,)
    return Box(shape, low, high, bool(pixels))


def _bounds(space: Any) -> list[Any]:
    known = (names for names in _BOUNDS if all(hasattr(space, name) for name in names))
    return [getattr(space, name) for name in next(known, ())]


def _counts(space: Any, field: str) -> Space:
    shape = tuple(getattr(space, "shape", None) or ())
    # MultiBinary's `n` is its shape. Any other is the count of each entry's values.
    binary = any(kind.__name__ == "MultiBinary" for kind in type(space).__mro__)
    given = 2 if binary else next(getattr(space, name) for name in _COUNTS if hasattr(space, name))
    try:
        given = np.broadcast_to(given, shape or np.shape(given))
    except ValueError:
        raise InputError(
            f"{field} has the shape {shape}, but counts of {np.shape(given)}."
        ) from None
    is_bytes = getattr(space, "dtype", None) == np.uint8 and (given == 256).all()
    if is_bytes and len(shape) > 1 and not field.startswith("actions"):
        # This is how some libraries declare an image.
        return Box(shape, (0,), (255,), True)
    counts = tuple(check_count(f"Each count in {field}", n) for n in np.ravel(given).tolist())
    starts = tuple(np.broadcast_to(getattr(space, "start", 0), np.shape(given)).ravel().tolist())
    if np.ndim(given) == 0 and starts == (0,):
        return Discrete(*counts)
    return MultiDiscrete(counts, starts, np.shape(given))


def _product(declared: dict[Any, Any], field: str) -> Product:
    parts = {}
    for key, part in declared.items():
        name = f"{field}[{key!r}]"
        if _is_text(part):
            _log.warning("%s is text, which learners cannot read. It is left out.", name)
        else:
            space = convert_space(part, name)
            parts[key] = _mask_field(space, name) if key == MASK_FIELD else space
    if not parts.keys() - {MASK_FIELD}:
        raise InputError(f"{field} has no field of numbers to learn from.")
    return Product(tuple(parts), tuple(parts.values()))


def _mask_field(space: Space, field: str) -> MaskField:
    if len(shape := getattr(space.blank(), "shape", ())) != 1:
        raise InputError(f"{field} must be one vector, with an entry for each action.")
    return MaskField(*shape)


def _is_text(space: Any) -> bool:
    dtype = getattr(space, "dtype", None)
    return dtype is not None and np.dtype(dtype).kind in "US"

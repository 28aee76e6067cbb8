"""Spaces of observations, settled by a traced example as well as by what was declared."""

from collections.abc import Mapping
from typing import Any

import jax

from jaxpoac.core.errors import InputError
from jaxpoac.core.foreign_spaces import convert_box, convert_space, is_counted
from jaxpoac.core.masks import MaskField
from jaxpoac.core.products import MASK_FIELD, Product
from jaxpoac.core.spaces import Box, Discrete, Space, as_space


def observed_space(declared: Any, example: Any, field: str = "observations") -> Space:
    """gymnax's declared boxes are not trusted: some break their bounds, and some their shape."""
    if isinstance(example, jax.ShapeDtypeStruct):
        return _array_space(declared, example.shape, field)
    fields, container = _fields(example)
    if not fields.keys() - {MASK_FIELD}:
        raise InputError(f"{field} must be arrays, or tuples, dicts or dataclasses of arrays.")
    inner = getattr(declared, "spaces", {})
    inner = inner if isinstance(inner, Mapping) else dict(enumerate(inner))
    parts = (
        MaskField(value.shape[0])
        if key == MASK_FIELD and len(getattr(value, "shape", ())) == 1
        else observed_space(inner.get(key), value, f"{field}[{key!r}]")
        for key, value in fields.items()
    )
    return Product(tuple(fields), tuple(parts), container)


def in_types_of(space: Space, example: Any) -> Space:
    """`space`, whose members come in the user's own dataclasses where `example` has them."""
    if not isinstance(space, Product):
        return space
    fields, container = _fields(example)
    if fields.keys() != set(space.keys):
        return space
    declared = dict(zip(space.keys, space.parts, strict=True))
    parts = (in_types_of(declared[key], value) for key, value in fields.items())
    return Product(tuple(fields), tuple(parts), container)


def _array_space(declared: Any, shape: tuple[int, ...], field: str) -> Space:
    if hasattr(declared, "n") and shape == () and not getattr(declared, "start", 0):
        return Discrete(int(declared.n))
    if is_counted(declared) and declared.shape == shape:
        return convert_space(declared, field)
    box: Any = as_space(shape, field)
    # Other bounds are dropped: they may follow from params, and would then force a compilation.
    pixels = hasattr(declared, "high") and convert_box(declared, shape).pixels
    return Box(shape, (0,), (255,), True) if pixels else box


def _fields(example: Any) -> tuple[dict[Any, Any], Any]:
    """The children of a pytree by their keys and, for a type of the user's, how to rebuild it."""
    children, container = jax.tree.flatten_with_path(
        example, is_leaf=lambda node: node is not example and node is not None
    )
    fields = {_key(path[0]): child for path, child in children if path}
    return fields, () if type(example) in (tuple, list, dict) else (container,)


def _key(entry: Any) -> Any:
    return next(getattr(entry, name) for name in ("key", "name", "idx") if hasattr(entry, name))

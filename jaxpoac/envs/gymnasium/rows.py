"""How a copy of a Gymnasium environment answers: in one row of numbers.

A row holds the numbers of an observation, then the reward, `terminated` and `truncated`. It is
float64, so that nothing is truncated to a declared dtype before it has been checked.
Subprocesses import this, so it loads no JAX.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpoac.core.errors import InputError

REWARD, TERMINATED, TRUNCATED = -3, -2, -1
MASK_KEY, MASK_METHOD = "action_mask", "action_masks"

Rows = Float[np.ndarray, "copies width"]
Seeds = dict[int, int | None]
"""An entry for each copy that is to reset."""


class RowField(NamedTuple):
    """One array of an observation, or a mask."""

    root: str
    """What the environment calls the value that holds it."""
    keys: tuple[Any, ...]
    shape: tuple[int, ...]
    columns: slice
    wide: bool = False
    """Whether its space declares a dtype that float32 cannot hold."""
    integers: bool = False

    @property
    def name(self) -> str:
        return self.root + "".join(f"[{key!r}]" for key in self.keys)

    def within(self, rows: Rows) -> Float[np.ndarray, "copies *shape"]:
        """A view."""
        return rows[:, self.columns].reshape(len(rows), *self.shape)

    def read(self, value: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """This field of `value`, which is of one copy or of a `batch`."""
        shape = batch + self.shape
        try:
            for key in self.keys:
                value = value[key]
            value = np.asarray(value if self.root == "observation" else joined(value), np.float64)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"The environment gave no {self.name}, or one that is not an array of numbers."
            ) from None
        if value.shape != shape and _long(value.shape) != _long(shape):
            raise InputError(
                f"The environment's {self.name} has shape {value.shape}; its space says {shape}."
            )
        return value.reshape(shape)


class RowLayout(NamedTuple):
    observed: tuple[RowField, ...]
    mask: RowField | None
    """A mask from outside the observation: of `info`, or of the method."""
    width: int
    warn_of_mask: bool
    """Whether a mask in `info` would be unexpected."""

    @property
    def asks_for_mask(self) -> bool:
        return self.mask is not None and self.mask.root != "info"


def named_numbers(info: Any, names: Sequence[str]) -> list[float]:
    """NaN stands for one that is not there. A name `outer/inner` leads into a nested dict."""

    def number(info: Any, name: str) -> float:
        for key, value in info.items() if isinstance(info, Mapping) else ():
            if str(key) == name and not isinstance(value, Mapping):
                with contextlib.suppress(TypeError, ValueError):
                    return np.asarray(value, np.float64).item()
            elif name.startswith(prefix := f"{key}/"):
                return number(value, name.removeprefix(prefix))
        return math.nan

    return [number(info, name) for name in names]


def mask_parts(mask: Any) -> list[np.ndarray]:
    """The vectors of one copy's mask. A tuple, a dict or a matrix has one for each entry."""
    if isinstance(mask, Mapping):
        try:
            mask = [mask[key] for key in sorted(mask)]
        except TypeError:
            mask = [mask[key] for key in sorted(mask, key=str)]
    nested = Mapping | Sequence | np.ndarray
    if isinstance(mask, np.ndarray) and mask.ndim < 2 and mask.dtype != object:
        return [mask]
    if isinstance(mask, tuple | list | np.ndarray) and any(isinstance(x, nested) for x in mask):
        return [vector for part in mask for vector in mask_parts(part)]
    return [np.asarray(mask)]


def joined(mask: Any) -> np.ndarray:
    return np.concatenate(mask_parts(mask))


def _long(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]

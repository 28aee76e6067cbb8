"""Checks on the arrays that users bring. Each refusal names the field and the entry."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpoac.core.errors import InputError, check_count, choice
from jaxpoac.core.settings import SETTINGS, SWITCH

ROW_SUM_TOLERANCE = 1e-5
"""Published model files round their probabilities, so rows are this close to one at best."""
_LEAST_DELTA = 1e-37


def finite_array(field: str, values: object) -> Float[np.ndarray, "..."]:
    """`values` in float64, if they are all finite real numbers."""
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{field} must be a rectangular array of real numbers.") from None
    if not np.isfinite(array).all():
        entry, index = _first(field, ~np.isfinite(array))
        raise InputError(f"{entry} is {array[index]}; every entry must be finite.")
    return array


def checked_discount(discount: Any) -> Any:
    factor = traceable_array("discount", discount)
    traced = isinstance(factor, jax.core.Tracer)
    if factor.ndim or not (traced or 0 <= factor <= 1):
        raise InputError(f"discount must be one number from 0 to 1, not {discount}.")
    return factor if traced else float(factor)


def traceable_array(field: str, values: Any) -> Any:
    """Under a transformation, only the shape of a table is there to be checked."""
    try:
        return finite_array(field, values)
    except InputError:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values)):
            return jnp.asarray(values)
        raise


def check_shape(
    field: str, array: np.ndarray, sizes: dict[str, int], *layouts: str
) -> dict[str, int]:
    """Match one of `layouts`, such as "S A S", and return `sizes` with the axes it adds."""
    for layout in layouts:
        axes, found = layout.split(), dict(sizes)
        if len(axes) == array.ndim and all(
            0 < size == found.setdefault(axis, size)
            for axis, size in zip(axes, array.shape, strict=True)
        ):
            return found
    wanted = " or ".join(f"[{layout.replace(' ', ',')}]" for layout in layouts)
    known = ", ".join(f"{axis}={size}" for axis, size in sizes.items())
    raise InputError(
        f"{field} has shape {array.shape}; expected {wanted}{f' with {known}' if known else ''}."
    )


def is_not_one(sums: Float[np.ndarray, "*rows"]) -> Bool[np.ndarray, "*rows"]:
    """A sum that is off by exactly the tolerance passes, however it was rounded."""
    return np.abs(sums - 1) > ROW_SUM_TOLERANCE * (1 + 1e-9)


def check_distributions(field: str, probs: Float[np.ndarray, "*rows K"]) -> None:
    if (probs < 0).any():
        entry, index = _first(field, probs < 0)
        raise InputError(f"{entry} is {probs[index]:g}; probabilities cannot be negative.")
    sums = probs.sum(axis=-1)
    if (wrong := is_not_one(sums)).any():
        row, index = _first(field, wrong)
        raise InputError(f"The probabilities of {row} sum to {sums[index]:.7g}, not 1.")


def _first(field: str, mask: Bool[np.ndarray, "..."]) -> tuple[str, tuple[int, ...]]:
    index = tuple(int(i) for i in np.unravel_index(np.argmax(mask), np.shape(mask)))
    return f"{field}{list(index) if index else ''}", index


def nonnegative(field: str, number: Any, above: float | None = None) -> Float[Array, ""]:
    """A finite setting in float32, from 0 up or else strictly `above` a bound. It may be traced."""
    traced = isinstance(number, jax.core.Tracer)
    if not traced and not (0 <= number < np.inf and (above is None or number > above)):
        wanted = "from 0 up" if above is None else f"above {above}"
        raise InputError(f"{field} must be a number {wanted}, not {number}.")
    if not traced and number and not 1e-37 <= number <= 1e38:
        raise InputError(f"{field} must lie between 1e-37 and 1e38, as in float32, not {number}.")
    return jnp.asarray(number, jnp.float32)


def checked_setting(name: str, value: Any) -> Any:
    """One of `SETTINGS`, in range. A real one may be traced, and a part may be a user's object."""
    setting, field = SETTINGS[name], f"`{name}`"
    if isinstance(value, bool) and set(setting.choices) == set(SWITCH):
        return SWITCH[value]
    if value is None or setting.kind is str:
        named = isinstance(value, str) or (value is not None and name != "encoder")
        return choice(name, value, setting.choices) if named else value
    if setting.kind is int:
        return check_count(field, value, int(setting.low), int(setting.high))
    return checked_number(field, value, setting.high, setting.positive)


def checked_number(field: str, value: Any, high: float, positive: bool) -> Float[Array, ""]:
    """From 0, or above it if `positive`, to `high`. It may be traced."""
    real = isinstance(value, numbers.Real | np.ndarray | jax.Array) and not isinstance(value, bool)
    if not real or np.ndim(value):
        raise InputError(f"{field} must be one number, not {value!r}.")
    if not isinstance(value, jax.core.Tracer) and high < np.inf and not 0 <= value <= high:
        raise InputError(f"{field} must be a number from 0 to {high:g}, not {value}.")
    return nonnegative(field, value, 0 if positive else None)


def checked_delta(delta: Any) -> Float[Array, ""]:
    if not isinstance(delta, jax.core.Tracer) and not 0 < delta < 1:
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta}.")
    if not isinstance(delta, jax.core.Tracer) and delta < _LEAST_DELTA:
        raise InputError(f"delta must be at least {_LEAST_DELTA:g}, as in float32, not {delta}.")
    return jnp.asarray(delta, jnp.float32)

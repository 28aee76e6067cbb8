"""Refusals of bad input, shared by the library and the commands."""

import difflib
import math
import numbers
import os
from collections.abc import Callable, Collection
from typing import Any

_DEFAULT_LIMIT_GB = 4.0


class InputError(ValueError):
    """Input that cannot be used. The message names the field and the cause.

    Examples:
        >>> try:
        ...     jaxpoac.load("tiger", horizon=0)
        ... except jaxpoac.InputError as error:
        ...     print(error)
        horizon must be a whole number from 1 to 100,000, not 0.
    """


class TooLargeError(InputError):
    """The work would pass the memory limit."""


class TooFewStepsError(InputError):
    """The budget does not pay for one round."""


def unknown_name(kind: str, name: str, known: Collection[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    by_folded = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(known) if len(known) <= 16 else ""
    choices = f" Choices: {listed}." if 0 < len(listed) <= 300 else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}{choices}")


def if_in_reach(compute: Callable[[], Any]) -> Any:
    """The result, or None if it is refused."""
    try:
        return compute()
    except InputError:
        return None


def printable(text: str) -> str:
    """A user's text with its control characters spelt out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def check_seed(field: str, value: object) -> int:
    """JAX would silently keep only the low 32 bits of a larger seed."""
    return check_count(field, value, 0, 2**32 - 1)


def check_count(field: str, value: object, minimum: int = 1, maximum: int = 2**31 - 1) -> int:
    """`value` as a Python int, if it is a whole number in range."""
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
    if not whole or not minimum <= int(value) <= maximum:  # type: ignore[call-overload]
        raise InputError(
            f"{field} must be a whole number from {minimum} to {maximum:,}, not {value!r}."
        )
    return int(value)  # type: ignore[call-overload]


def check_memory(memory: object) -> int:
    """The length of a window."""
    return check_count("`memory`", memory, 0, 1000)


def memory_limit() -> float:
    """The most bytes that one table may take on the host: 4 GB, or `JAXPOAC_MEMORY_GB`."""
    text = os.environ.get("JAXPOAC_MEMORY_GB", _DEFAULT_LIMIT_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"JAXPOAC_MEMORY_GB must be a number, not {text!r}.") from None


def check_fits(what: str, size_bytes: float, remedy: str, limit: float | None = None) -> None:
    """Refuse a size past the memory limit, before anything is allocated."""
    limit = limit or memory_limit()
    if size_bytes > limit:
        # Python integers can outgrow a float.
        digits = math.log10(size_bytes) - 9
        estimate = f"{size_bytes / 1e9:,.1f}" if digits < 9 else f"10^{digits:.0f}"
        raise TooLargeError(
            f"{what} would need about {estimate} GB, past the limit of {limit / 1e9:.4g} GB "
            f"(JAXPOAC_MEMORY_GB). {remedy}"
        )


def choice(field: str, given: str, known: Collection[str]) -> str:
    name = str(given).strip().lower()
    if name not in known:
        raise unknown_name(field, name, known)
    return name

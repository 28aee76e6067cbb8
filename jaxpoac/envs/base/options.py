"""Options written `name=value,...`, as they follow the name of an environment."""

import contextlib
import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from jaxpoac.core.errors import InputError, unknown_name

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def split_options(text: str) -> tuple[str, str]:
    """A name that may hold colons, and the options after it."""
    name, *options = re.split(r":(?=[^:=]*=)", text, maxsplit=1)
    return name.strip(), "".join(options)


def call_options(
    text: str,
    function: Callable[..., Any],
    adapter_kinds: Mapping[str, type],
    owner: str,
    horizon: int | None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options for a user's function, and those for the adapter. The function has first claim.

    `horizon` overrides the text's. The adapter is told of a horizon, whoever else takes it.
    """
    kinds, parameters = {}, inspect.signature(function).parameters.values()
    for parameter in parameters:
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            kinds[parameter.name] = _kind_of(parameter)
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        known = {name.lower() for name in (*kinds, *adapter_kinds)}
        names = (item.partition("=")[0].strip().replace("-", "_") for item in text.split(","))
        kinds |= {name: object for name in names if name and name.lower() not in known}
    given = parse_options(text, {**adapter_kinds, **kinds}, owner)
    given |= {} if horizon is None else {"horizon": horizon}
    own = {name: value for name, value in given.items() if name in kinds}
    return own, {name: given[name] for name in given if name not in own or name == "horizon"}


def _kind_of(parameter: inspect.Parameter) -> type:
    """By annotation, or else by the default. A number's default does not say that it is whole."""
    written = getattr(parameter.annotation, "__name__", str(parameter.annotation))
    for kind in (bool, int, float, str):
        if written.removesuffix(" | None") == kind.__name__:
            return kind
    return type(parameter.default) if isinstance(parameter.default, bool | str) else object


def parse_options(text: str, kinds: Mapping[str, type], owner: str) -> dict[str, Any]:
    """The options in `text`, each read as its kind: bool, int, float, str, or object for any."""
    by_folded = {name.lower(): name for name in kinds}
    given: dict[str, Any] = {}
    for item in filter(str.strip, text.split(",")):
        typed, equals, value = (part.strip() for part in item.partition("="))
        typed = typed.lower().replace("-", "_")
        if typed not in by_folded:
            raise unknown_name(f"{owner} option", typed, kinds)
        option = by_folded[typed]
        if not equals:
            raise InputError(f"The option {option} needs a value, as in {option}=VALUE.")
        if option in given:
            raise InputError(f"The option {option} is given twice.")
        given[option] = _value(option, value, kinds[option])
    return given


def _value(option: str, text: str, kind: type) -> Any:
    if kind is str:
        return text
    if kind is object:
        for number in (int, float):
            with contextlib.suppress(ValueError):
                if math.isfinite(found := number(text)):
                    return found
        return {"true": True, "false": False, "none": None}.get(text.lower(), text)
    if kind is bool:
        if text.lower() not in _TRUTHS:
            raise InputError(f"The option {option} must be true or false, not {text!r}.")
        return _TRUTHS[text.lower()]
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise InputError(f"The option {option} must be a number, not {text!r}.")
    if kind is int and not value.is_integer():
        raise InputError(f"The option {option} must be a whole number, not {text!r}.")
    return kind(value)

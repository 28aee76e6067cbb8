"""Options written `name=value,...`, as they follow the name of an environment."""

import math
from collections.abc import Mapping
from typing import Any

from jaxpoac.core.errors import InputError, unknown_name

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def parse_options(text: str, kinds: Mapping[str, type], owner: str) -> dict[str, Any]:
    """The options in `text`, each read as its kind: bool, int, float or str."""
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

"""`python:MODULE:FUNCTION`: whatever environment a user's function returns."""

import dataclasses
import os
import sys
from typing import Any

from jaxpoac.core.checks import checked_discount
from jaxpoac.core.env import MAX_HORIZON, Env
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.envs.base.options import call_options, split_options
from jaxpoac.envs.gymnasium.adapter import ADAPTER_OPTIONS, as_arguments, from_gymnasium
from jaxpoac.envs.gymnax.adapter import from_gymnax
from jaxpoac.envs.users import code


def load_python(text: str, horizon: int | None = None) -> tuple[Env, int | None]:
    """The environment of `MODULE:FUNCTION:option=value,...`, and the horizon asked of it."""
    call, adapter = _parse(text, horizon)
    horizon = adapter.get("horizon")
    if horizon is not None:
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    made = call()
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium and isinstance(made, gymnasium.Env | gymnasium.vector.VectorEnv):
        # A function that hands out one environment cannot make the copies.
        if (again := call()) is made:
            return from_gymnasium(made, **adapter), horizon
        made.close()
        again.close()
        return from_gymnasium(call, **adapter), horizon

    if isinstance(made, Env):
        _check_apply(adapter, "horizon", "discount")
        if "discount" in adapter:
            discount = checked_discount(adapter["discount"])
            made = dataclasses.replace(made, discount=discount)  # type: ignore[type-var]
        return made, horizon
    env, params = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
    if not callable(getattr(env, "action_space", None)):
        raise InputError(
            f"{call.name} must return a jaxpoac environment, a Gymnasium one, or a gymnax one "
            f"with or without its params, not a {type(made).__name__}."
        )
    _check_apply(adapter, "horizon", "discount", "hide")
    return from_gymnax(env, params, **adapter), horizon


def python_identity(text: str, horizon: int | None) -> tuple[str, dict[str, Any]]:
    """The function, known by its source and not by its place, and its options."""
    call, adapter = _parse(text, horizon)
    module, name = code.split_name(call.name)
    digest = code.source_digest(
        code.find_module(module), code.find_function(call.name), options=dict(call.options).values()
    )
    return f"{name} in a source file with digest {digest}", dict(call.options) | adapter


def _parse(text: str, horizon: int | None) -> tuple[code.UserCall, dict[str, Any]]:
    name, options = split_options(text)
    module, function = code.split_name(name)
    code.current_module(module)
    own, adapter = call_options(
        options, code.find_function(name), ADAPTER_OPTIONS, function, horizon
    )
    if module.endswith(".py"):
        module = os.path.abspath(os.path.expanduser(module))
    return code.UserCall(f"{module}:{function}", tuple(sorted(own.items()))), as_arguments(adapter)


def _check_apply(adapter: dict[str, Any], *applicable: str) -> None:
    if others := adapter.keys() - {*applicable}:
        raise InputError(f"The option {min(others)} does not apply to this kind of environment.")

"""Checking a user's `reset` and `step` by tracing them, without running either."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxpoac.core.env import Info
from jaxpoac.core.errors import InputError, if_in_reach
from jaxpoac.core.masks import Masked, unmasked
from jaxpoac.core.products import Product, field_of
from jaxpoac.core.spaces import MAX_COUNT, Box, Discrete, Space, is_real
from jaxpoac.envs.base.infos import numbers_in

_SIGNATURES = {
    "reset": "reset(key) -> (state, observation)",
    "step": "step(key, state, action) -> (state, observation, reward), and optionally terminated, "
    "and then optionally a dict",
    "action_mask": "action_mask(observation) -> a boolean for each action",
}
_COUNTS = {"reset": (2,), "step": (3, 4)}


def check_signatures(
    reset: Callable[..., Any], step: Callable[..., Any], actions: Space, observations: Space
) -> tuple[Any, bool, tuple[str, ...]]:
    """The shapes of an observation, whether `step` says when episodes end, and its info's names."""
    key = jax.eval_shape(jax.random.key, 0)
    state, first = _counted("reset", reset, _traced("reset", reset, key))
    if fault := _observation_fault(first, observations):
        raise _refusal("reset", reset, fault)
    outputs, info = _traced("step", step, key, state, actions.blank(), read=split_info)
    later, observation, reward, *ends = _counted("step", step, outputs)
    if fault := (
        _observation_fault(observation, observations)
        or _reward_fault(reward)
        or (_ending_fault(*ends) if ends else None)
        or change_fault("state", state, later, interchangeable)
    ):
        raise _refusal("step", step, fault)
    return first, bool(ends), tuple(info)


def split_info(outputs: Any) -> tuple[Any, Info]:
    """A step's outputs without the dict that may follow its reward, and that dict's numbers."""
    if isinstance(outputs, tuple | list) and len(outputs) > 3 and isinstance(outputs[-1], Mapping):
        return outputs[:-1], numbers_in(outputs[-1])
    return outputs, {}


def check_mask(observations: Space, actions: Space) -> None:
    """Refuse a mask, be it a function or a field, without one entry for each action."""
    if not observations.masked:
        return
    if actions.count is None:
        raise InputError(
            f"An `action_mask` needs discrete actions, with at most {MAX_COUNT:,} combinations."
        )
    wanted = f"but there are {actions.count} actions"
    if isinstance(observations, Masked):
        legal = _traced("action_mask", observations.function, observations.blank())
        if not _is_array(legal, (actions.count,)):
            raise _refusal(
                "action_mask", observations.function, f"gave {_described(legal)}, {wanted}"
            )
    elif (size := jax.eval_shape(observations.legal, observations.blank()).size) != actions.count:
        raise InputError(f"The observation's `action_mask` has {size} entries, {wanted}.")


def tracing_fault(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    return f"failed when JAX traced it, with {type(error).__name__}: {cause.rstrip('.')}"


def interchangeable(first: Any, second: Any) -> bool:
    """Whether two arrays differ in dtype only as Python numbers and x64 make them."""
    same_kind = any(
        jnp.issubdtype(first.dtype, kind) and jnp.issubdtype(second.dtype, kind)
        for kind in (jnp.integer, jnp.floating)
    )
    return first.dtype == second.dtype or (
        same_kind
        and (
            first.weak_type
            or second.weak_type
            or {first.dtype.itemsize, second.dtype.itemsize} == {4, 8}
        )
    )


def change_fault(
    name: str, before: Any, after: Any, fits: Callable[[Any, Any], bool]
) -> str | None:
    """How a step changed the form of a pytree, if it did. `fits` judges each pair of dtypes."""
    old, new = jax.tree.structure(before), jax.tree.structure(after)
    if old != new:  # type: ignore[operator]
        return f"changed the structure of the {name} from reset's {old} to {new}"
    leaves = zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True)
    for (path, first), second in leaves:
        if first.shape != second.shape or not fits(first, second):
            leaf = f"{name}{jax.tree_util.keystr(path)}"
            return f"changed {leaf} from reset's {_described(first)} to {_described(second)}"
    return None


def _traced(
    role: str, function: Callable[..., Any], *arguments: Any, read: Callable = lambda found: found
) -> Any:
    try:
        return jax.eval_shape(lambda *given: read(function(*given)), *arguments)
    except Exception as error:
        raise _refusal(role, function, tracing_fault(error)) from error


def _counted(role: str, function: Callable[..., Any], outputs: Any) -> Any:
    if not isinstance(outputs, tuple | list):
        raise _refusal(role, function, f"returned {_described(outputs)}, not a tuple")
    if len(outputs) not in _COUNTS[role]:
        wanted = " or ".join(map(str, _COUNTS[role]))
        raise _refusal(role, function, f"returned {len(outputs)} values, not {wanted}")
    return outputs


def _observation_fault(observation: Any, space: Space, path: str = "") -> str | None:
    space, given = unmasked(space), f"gave {_described(observation)} as observation{path}"
    if isinstance(space, Product):
        if isinstance(observation, jax.ShapeDtypeStruct):
            return f"{given}, but its space has the fields {space.keys}"
        for key, part in zip(space.keys, space.parts, strict=True):
            if (value := if_in_reach(functools.partial(field_of, observation, key))) is None:
                return f"{given}, without the field {key!r}"
            if fault := _observation_fault(value, part, f"{path}[{key!r}]"):
                return fault
        return None
    blank = space.blank()
    if _is_array(observation, blank.shape, whole := blank.dtype == jnp.int32):
        return None
    wanted = f"{'integers' if whole else 'real numbers'} of shape {blank.shape}"
    wanted = "one integer" if whole and not blank.shape else wanted
    plain = not path and isinstance(space, Discrete | Box)
    return f"{given}, but {f'observations={space.sizes}' if plain else 'its space'} means {wanted}"


def _reward_fault(reward: Any) -> str | None:
    fits = _is_array(reward, ())
    return None if fits else f"gave {_described(reward)} as reward, not one real number"


def _ending_fault(terminated: Any) -> str | None:
    fits = _is_array(terminated, (), whole=True)
    return None if fits else f"gave {_described(terminated)} as terminated, not one boolean"


def _is_array(value: Any, shape: tuple[int, ...], whole: bool = False) -> bool:
    return (
        isinstance(value, jax.ShapeDtypeStruct)
        and value.shape == shape
        and is_real(value.dtype, whole)
    )


def _described(value: Any) -> str:
    if isinstance(value, jax.ShapeDtypeStruct):
        return f"{value.dtype}{list(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"


def _refusal(role: str, function: Any, fault: str) -> InputError:
    while hasattr(function, "func"):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    return InputError(f"Your {role} function, {name}, {fault}. Expected: {_SIGNATURES[role]}.")

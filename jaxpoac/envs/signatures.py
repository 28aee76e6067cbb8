"""Checking a user's `reset` and `step` by tracing them, without running either."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxpoac.core.env import State
from jaxpoac.core.errors import InputError
from jaxpoac.core.spaces import Sizes, as_space, is_real

_SIGNATURES = {
    "reset": ("key", ("state", "observation")),
    "step": ("key, state, action", ("state", "observation", "reward")),
}


def check_signatures(
    reset: Callable[..., Any], step: Callable[..., Any], actions: Sizes, observations: Sizes
) -> None:
    key = jax.eval_shape(jax.random.key, 0)
    state, observation = _outputs("reset", reset, key)
    if fault := _observation_fault(observation, observations):
        raise _refusal("reset", reset, fault)
    later, observation, reward = _outputs("step", step, key, state, as_space(actions).blank())
    if fault := (
        _observation_fault(observation, observations)
        or _reward_fault(reward)
        or _state_fault(state, later)
    ):
        raise _refusal("step", step, fault)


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


def _outputs(role: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        outputs = jax.eval_shape(lambda *given: function(*given), *arguments)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        fault = f"failed when JAX traced it, with {type(error).__name__}: {cause.rstrip('.')}"
        raise _refusal(role, function, fault) from error
    if not isinstance(outputs, tuple | list):
        raise _refusal(role, function, f"returned {_described(outputs)}, not a tuple")
    if len(outputs) != (wanted := len(_SIGNATURES[role][1])):
        raise _refusal(role, function, f"returned {len(outputs)} values, not {wanted}")
    return outputs


def _observation_fault(observation: Any, space: Sizes) -> str | None:
    if isinstance(space, int):
        wanted, fits = "one integer", _is_array(observation, (), whole=True)
    else:
        wanted, fits = f"real numbers of shape {space}", _is_array(observation, space)
    given = _described(observation)
    return None if fits else f"gave {given} as observation, but observations={space} means {wanted}"


def _reward_fault(reward: Any) -> str | None:
    fits = _is_array(reward, ())
    return None if fits else f"gave {_described(reward)} as reward, not one real number"


def _state_fault(before: State, after: State) -> str | None:
    old, new = jax.tree.structure(before), jax.tree.structure(after)
    if old != new:  # type: ignore[operator]
        return f"changed the structure of the state from reset's {old} to {new}"
    leaves = zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True)
    for (path, first), second in leaves:
        if first.shape != second.shape or not interchangeable(first, second):
            name = f"state{jax.tree_util.keystr(path)}"
            return f"changed {name} from reset's {_described(first)} to {_described(second)}"
    return None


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
    takes, returns = _SIGNATURES[role]
    return InputError(
        f"Your {role} function, {name}, {fault}. Expected: {role}({takes}) -> "
        f"({', '.join(returns)})."
    )

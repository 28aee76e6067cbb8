"""Flax actors as the plain arrays of an `.npz` file. A module is code, so it is not stored."""

from typing import Any

import jax
import numpy as np

from jaxpoac.core.checks import check_shape, finite_array
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import named_leaves
from jaxpoac.core.spaces import Sizes
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.memory.vector_windows import VectorWindows
from jaxpoac.networks.actors import ActorPolicy, DefaultActor, InputMap
from jaxpoac.networks.modules import check_module, variable_shapes
from jaxpoac.networks.nnx import as_linen, module_name

_SETTINGS = ("module", "observations", "actions", "memory", "horizon", "greedy")
_DEFAULT = "jaxpoac"
_INPUT_AXES = {"origin": "D", "gain": "D", "projection": "D S", "centre": "S", "scale": "S"}


def actor_arrays(policy: ActorPolicy, batch: str = "") -> Arrays:
    """`batch` is "N " for the components of a mixture."""
    windows, module = policy.windows, policy.module
    name = _DEFAULT if isinstance(module, DefaultActor) else module_name(module)
    settings = (windows.observations, windows.actions, windows.memory, policy.horizon)
    fields: dict[str, Any] = dict(zip(_SETTINGS, (name, *settings, policy.greedy), strict=True))
    for key, leaf in named_leaves({"variables": policy.variables}).items():
        # NumPy's format has no bfloat16.
        fields[key] = leaf.astype(np.float32) if leaf.dtype == jax.numpy.bfloat16 else leaf
    if policy.inputs is not None:
        fields |= {f"inputs/{key}": leaf for key, leaf in policy.inputs._asdict().items()}
    arrays = {key: np.asarray(value) for key, value in fields.items() if value is not None}
    # A batch of results or a NaN is refused now, not on the day that it is read.
    actor_from_arrays(arrays, None, batch, module)
    return arrays


def actor_from_arrays(
    arrays: Arrays, env: Env | None, batch: str = "", actor: Any = None
) -> ActorPolicy:
    """`actor` is the module that was trained, unless that was the default."""
    archives.check_keys(arrays, _SETTINGS, arrays)
    actions, memory, horizon = (
        check_count(key, archives.stored_scalar(arrays, key), minimum)
        for key, minimum in (("actions", 1), ("memory", 0), ("horizon", 1))
    )
    windows = VectorWindows(_space(arrays["observations"]), actions, memory)
    for field in ("observations", "actions"):
        if env is not None and (own := getattr(env, field)) != getattr(windows, field):
            raise InputError(
                f"The policy is for {field} {getattr(windows, field)}, "
                f"but the environment has {own}."
            )
    if actor is None and (name := archives.stored_scalar(arrays, "module")) != _DEFAULT:
        raise InputError(
            f"This policy's actor is a {name!r} module, whose code is not in the file. "
            "Load it in Python, with load_policy(path, actor=module)."
        )
    module = DefaultActor(actions) if actor is None else as_linen(actor)

    inputs, sizes = _input_map(arrays, batch, {"H": horizon, "D": windows.size})
    size = sizes.get("S", windows.size)
    check_module("actor", module, size, (actions,))
    # The module gives the tree, since a variable's own name may hold a slash, or it may be boxed.
    blank = variable_shapes(module, size)
    shapes = named_leaves({"variables": blank})
    optional = ("kind", *_SETTINGS, *(f"inputs/{key}" for key in _INPUT_AXES))
    archives.check_keys(arrays, shapes, optional)
    leaves = []
    for key, single in shapes.items():
        array = finite_array(key, arrays[key])
        lead = (sizes.setdefault("N", len(np.atleast_1d(array))), horizon) if batch else (horizon,)
        if array.shape != (wanted := (*lead, *single.shape)):
            raise InputError(f"{key} has shape {array.shape}, but the actor needs {wanted}.")
        leaves.append(array.astype(single.dtype))
    variables = jax.tree.unflatten(jax.tree.structure(blank), leaves)
    greedy = bool(archives.stored_scalar(arrays, "greedy"))
    return ActorPolicy(variables, inputs, module, windows, horizon, greedy)


def _space(stored: np.ndarray) -> Sizes:
    """A single number is a count, and a list is a shape."""
    sizes = tuple(check_count("observations", size) for size in stored.ravel().tolist())
    return sizes if stored.ndim else sizes[0]


def _input_map(
    arrays: Arrays, batch: str, sizes: dict[str, int]
) -> tuple[InputMap | None, dict[str, int]]:
    if not any(key.startswith("inputs/") for key in arrays):
        return None, sizes
    fields: dict[str, Any] = {"projection": None}
    if "inputs/projection" not in arrays:
        sizes = sizes | {"S": sizes["D"]}
    for field, axes in _INPUT_AXES.items():
        key = f"inputs/{field}"
        if key in arrays or field != "projection":
            archives.check_keys(arrays, [key], arrays)
            fields[field] = finite_array(key, arrays[key]).astype(np.float32)
            sizes = check_shape(key, fields[field], sizes, f"{batch}H {axes}")
    if (fields["scale"] <= 0).any():
        raise InputError("Every entry of inputs/scale must be positive.")
    return InputMap(**fields), sizes

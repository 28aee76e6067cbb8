"""A belief policy as the arrays of an `.npz` file. They include its memory's model."""

import dataclasses
from typing import Any

import numpy as np

from jaxpoac.core.checks import check_shape, finite_array
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.memory.beliefs import Beliefs
from jaxpoac.policies.beliefs import BeliefPolicy

_SIZES = {"state_count": "S", "actions": "A", "observations": "O", "visible": "V"}
_ARRAYS = {
    "memory/states": ("X K", "S+1"),
    "memory/first_observations": ("R", "O"),
    "memory/first_blocks": ("R", "X"),
    "memory/first_chances": ("R K", None),
    "memory/first_branch": ("P", "B+1"),
    "memory/observation": ("B", "O"),
    "memory/move": ("B", "U-1"),
    "memory/target": ("B", "X"),
    "memory/emission": ("B K", None),
    "memory/first_entry": ("U", "E+1"),
    "memory/source": ("E", "K"),
    "memory/arrival": ("E", "K"),
    "memory/chance": ("E", None),
    "blocks": ("N", "X"),
    "vector_actions": ("N", "A"),
    "shortfalls": ("N K", None),
    "ceiling": ("X K", None),
    "floor": ("", None),
}
"""In the order of the policy's fields: each one's axes and, for indices, what they stay below."""


def belief_arrays(policy: BeliefPolicy) -> Arrays:
    leaves = [getattr(policy.memory, key[7:]) for key in _ARRAYS if key.startswith("memory/")]
    leaves += [getattr(policy, field.name) for field in dataclasses.fields(policy)[1:]]
    arrays = dict(zip([*_ARRAYS, "start_vector"], leaves, strict=True))
    sizes = {key: getattr(policy.memory, key) for key in _SIZES}
    return {key: np.asarray(leaf) for key, leaf in (arrays | sizes).items()}


def belief_from_arrays(arrays: Arrays, env: Env | None) -> BeliefPolicy:
    archives.check_keys(arrays, [*_ARRAYS, "start_vector", *_SIZES], ("kind", *archives.NAME_KEYS))
    sizes: Any = {axis: archives.stored_count(arrays, key) for key, axis in _SIZES.items()}
    for key in ("actions", "observations") if env is not None else ():
        if (own := sizes[_SIZES[key]]) != (wanted := getattr(env, key)):
            raise InputError(f"The policy is for {own} {key}, but the environment has {wanted}.")
    for key, (axes, _) in _ARRAYS.items():
        sizes = check_shape(key, finite_array(key, arrays[key]), sizes, axes)
    for key, (_, limit) in _ARRAYS.items():
        if limit and not (
            arrays[key].dtype.kind == "i"
            and arrays[key].min() >= -(key == "memory/states")
            and arrays[key].max() < sizes[limit[0]] + int(limit[1:] or 0)
        ):
            raise InputError(f"{key} holds something other than indices in range.")
    lengths = [np.diff(arrays[f"memory/{key}"]) for key in ("first_branch", "first_entry")]
    start_vector = finite_array("start_vector", arrays["start_vector"])
    if (
        sizes["P"] != sizes["X"] * sizes["A"] + 1
        or sizes["S"] % sizes["V"]
        or min(own.min(initial=1) for own in lengths) < 1
        or np.unique(np.diff(arrays["blocks"], prepend=0, append=sizes["X"] - 1)).tolist()
        not in ([0], [0, 1])
        or start_vector.shape != (sizes["S"] * (arrays["memory/states"].max() == sizes["S"]),)
    ):
        raise InputError("The arrays of this belief policy do not fit together.")
    leaves: list[Any] = [arrays[key] for key in _ARRAYS]
    statics = [*(sizes[axis] for axis in "SAOV"), *(int(own.max()) for own in lengths)]
    return BeliefPolicy(Beliefs(*leaves[:-5], *statics), *leaves[-5:], start_vector)  # type: ignore[call-arg]

"""Network policies as the plain arrays of an `.npz` file. A user's own parts are not stored."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxpoac.core.checks import finite_array
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import named_leaves
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.formats.spaces import space_to_json
from jaxpoac.formats.translated import pop_spaces
from jaxpoac.memory.traces import LastSteps, Traces
from jaxpoac.policies.network_parts import network_parts
from jaxpoac.policies.networks import ROLES, DefaultTrunk, NetworkPolicy, blank_variables

_OWN = "own"
_SETTINGS = ("kind", "horizon", "memory", "actor")


def network_arrays(policy: NetworkPolicy) -> dict[str, Any]:
    if np.ndim(policy.role):
        raise InputError("This is a batch of policies. Take one with results.pick(index).policy.")
    fixed, memory = policy.memory.fixed, _OWN
    if policy.memory.cell is None and isinstance(fixed, Traces | LastSteps):
        memory = "traces" if isinstance(fixed, Traces) else str(fixed.length)
    return {
        "horizon": policy.horizon,
        "memory": memory,
        "actor": "jaxpoac" if isinstance(policy.network.trunk, DefaultTrunk) else _OWN,
        "observation_space": space_to_json(fixed.observations),
        "action_space": space_to_json(policy.network.head.space),
        **{
            name: finite_array(name, np.float32(leaf)).astype(np.float32)
            for name, leaf in named_leaves(policy).items()
        },
    }


def network_from_arrays(arrays: Arrays, env: Env | None, actor: Any, memory: Any) -> NetworkPolicy:
    archives.check_keys(arrays, (*_SETTINGS, "observation_space"), arrays)
    observations, actions = pop_spaces(arrays, env)
    for field, given in (("actor", actor), ("memory", memory)):
        if given is None and archives.stored_scalar(arrays, field) == _OWN:
            raise InputError(
                f"This policy has its user's own {field}, whose code is not in the file. "
                f"Load it in Python, with load_policy(path, {field}=...)."
            )
    if memory is None:
        memory = str(archives.stored_scalar(arrays, "memory"))
        memory = int(memory) if memory.isdecimal() else memory
    reader, network = network_parts(observations, actions, memory, actor)
    variables = jax.eval_shape(lambda: blank_variables(jax.random.key(0), reader, network))
    reader = dataclasses.replace(reader, cell_variables=variables.get("cell"))
    horizon = check_count("horizon", archives.stored_scalar(arrays, "horizon"))
    blank = NetworkPolicy(
        reader, variables["network"], jax.numpy.int32(0), jax.numpy.bool_(False), network, horizon
    )

    shapes = named_leaves(blank)
    archives.check_keys(arrays, shapes, _SETTINGS)
    for name, wanted in shapes.items():
        if finite_array(name, arrays[name]).shape != wanted.shape:
            raise InputError(
                f"{name} has shape {arrays[name].shape}, but the policy needs {wanted.shape}."
            )
    check_count("role", arrays["role"].item(), 0, len(ROLES) - 1)
    leaves = [arrays[name].astype(wanted.dtype) for name, wanted in shapes.items()]
    return jax.tree.unflatten(jax.tree.structure(blank), leaves)

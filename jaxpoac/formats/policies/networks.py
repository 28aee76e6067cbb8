"""Network policies as the plain arrays of an `.npz` file. A user's own parts are not stored."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpoac.core.checks import checked_setting, finite_array
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import named_leaves
from jaxpoac.core.settings import SETTINGS
from jaxpoac.core.stored_spaces import space_to_json
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.formats.migrations.format_2 import network_from_format_2
from jaxpoac.formats.migrations.format_3 import network_from_format_3
from jaxpoac.formats.policies.translated import pop_spaces
from jaxpoac.networks.architecture import DEFAULT_ACTOR, OWN, Architecture
from jaxpoac.networks.assembly import assemble, with_last_action
from jaxpoac.networks.network import blank_variables
from jaxpoac.networks.policy import NetworkPolicy

_SETTINGS = ("kind", "horizon", *Architecture._fields)
_CHOICES = [name for name, own in SETTINGS.items() if own.choices and name != "encoder"]
_MOST_HEADS = 64


def network_arrays(policy: NetworkPolicy) -> dict[str, Any]:
    if np.ndim(policy.head):
        raise InputError("This is a batch of policies. Take one with results.pick(index).policy.")
    return {
        "horizon": policy.horizon,
        **policy.parts._asdict(),
        "observation_space": space_to_json(policy.memory.observations),
        "action_space": space_to_json(policy.network.distribution.space),
        **{
            name: finite_array(name, np.float32(leaf)).astype(np.float32)
            for name, leaf in named_leaves(policy).items()
        },
    }


def network_from_arrays(arrays: Arrays, env: Env | None, own: dict[str, Any]) -> NetworkPolicy:
    """`own` has the user's `actor`, `memory` and `encoder`, each of which may be None."""
    arrays = network_from_format_3(network_from_format_2(arrays) if "role" in arrays else arrays)
    archives.check_keys(arrays, (*_SETTINGS, "observation_space"), arrays)
    observations, actions = pop_spaces(arrays, env)
    stored = {name: archives.stored_scalar(arrays, name) for name in Architecture._fields}
    for field, given in own.items():
        if given is None and str(stored[field]).endswith(OWN):
            raise InputError(
                f"This policy has its user's own {field}, whose code is not in the file. "
                f"Load it in Python, with load_policy(path, {field}=...)."
            )
    memory = str(stored["memory"]) if own["memory"] is None else own["memory"]
    parts = Architecture(
        memory=with_last_action(memory) if stored["memory"] == f"+{OWN}" else memory,
        encoder=str(stored["encoder"]) if own["encoder"] is None else own["encoder"],
        actor=DEFAULT_ACTOR if own["actor"] is None else own["actor"],
        reach=check_count("reach", stored["reach"], stored["attention"] == "on", 2**16),
        width=checked_setting("width", stored["width"]),
        heads=check_count("heads", stored["heads"], 1, _MOST_HEADS),
        auxiliary=bool(stored["auxiliary"]),
        **{name: checked_setting(name, str(stored[name])) for name in _CHOICES},
    )
    reader, network, names = assemble(observations, actions, parts)
    variables = jax.eval_shape(lambda: blank_variables(jax.random.key(0), reader, network))
    horizon = check_count("horizon", archives.stored_scalar(arrays, "horizon"))
    reader, flags = reader.filled(reader.scaler, variables), (jnp.int32(0), jnp.bool_(False))
    blank = NetworkPolicy(reader, variables["network"], *flags, network, names, horizon)

    shapes = named_leaves(blank)
    archives.check_keys(arrays, shapes, _SETTINGS)
    for name, wanted in shapes.items():
        if finite_array(name, arrays[name]).shape != wanted.shape:
            raise InputError(
                f"{name} has shape {arrays[name].shape}, but the policy needs {wanted.shape}."
            )
    check_count("head", arrays["head"].item(), 0, parts.heads - 1)
    leaves = [arrays[name].astype(wanted.dtype) for name, wanted in shapes.items()]
    return jax.tree.unflatten(jax.tree.structure(blank), leaves)

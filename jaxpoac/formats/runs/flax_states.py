"""Learners' states for `flax.serialization`.

Flax is given the leaves by name, since it knows neither typed keys nor the classes of a policy, a
user's simulator or a user's memory.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import serialization

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import first_difference, named_leaves
from jaxpoac.formats.files import FORMAT_VERSION, check_version
from jaxpoac.formats.migrations.format_2 import state_from_format_2
from jaxpoac.formats.migrations.format_3 import state_from_format_3

_VERSION = "format_version"


def register_state(kind: type) -> None:
    serialization.register_serialization_state(kind, _to_arrays, _from_arrays, override=True)


def _to_arrays(state: Any) -> dict[str, Any]:
    return {_VERSION: FORMAT_VERSION, **_plain_leaves(state)}


def _plain_leaves(state: Any) -> dict[str, Any]:
    return {
        name: jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for name, leaf in named_leaves(state).items()
    }


def _from_arrays(template: Any, stored: dict[str, Any]) -> Any:
    shapes = jax.eval_shape(_plain_leaves, template)
    arrays: dict[str, Any] = dict(stored)
    # Format 2 gave these states no version.
    check_version(version := int(arrays.pop(_VERSION, 2)))
    layout = {name: (leaf.shape, leaf.dtype) for name, leaf in shapes.items()}
    arrays = state_from_format_2(arrays, layout) if version == 2 else arrays
    arrays = state_from_format_3(arrays, layout, template.selection)
    wanted, found = ({name: jnp.shape(x) for name, x in own.items()} for own in (shapes, arrays))
    if odd := first_difference(wanted, found):
        raise InputError(
            f"The stored state has another layout than this learner's, at {odd}. "
            "Build the learner with the arguments that it had when the state was stored."
        )
    leaves = [
        jax.random.wrap_key_data(
            jnp.asarray(arrays[name]), impl=jax.random.key_impl(jnp.zeros_like(leaf))
        )
        if _is_key(leaf)
        else arrays[name]
        for name, leaf in named_leaves(template).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)

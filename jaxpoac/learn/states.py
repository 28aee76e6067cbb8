"""What the states of all learners share: they are pytrees that `flax.serialization` can store."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import serialization

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import first_difference, named_leaves


class State:
    """A base for a `pytree_dataclass`.

    Flax is given the leaves by name, since it knows neither typed keys nor the classes of a policy,
    a user's simulator or a user's memory. It would take a NamedTuple apart by itself.
    """

    def __init_subclass__(cls) -> None:
        serialization.register_serialization_state(cls, _to_arrays, _from_arrays)

    def _replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    # Users' programs may unpack a state as they would a NamedTuple.
    def _asdict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(vars(self).values())[index]


def _to_arrays(state: State) -> dict[str, Any]:
    return {
        name: jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for name, leaf in named_leaves(state).items()
    }


def _from_arrays(template: State, arrays: dict[str, Any]) -> State:
    wanted, found = (
        {name: jnp.shape(leaf) for name, leaf in named_leaves(tree).items()}
        for tree in (jax.eval_shape(_to_arrays, template), arrays)
    )
    if odd := first_difference(wanted, found):
        raise InputError(
            f"The stored state has another layout than this learner's, at {odd}. "
            "Build the learner with the arguments that it had when the state was stored."
        )
    leaves = [
        jax.random.wrap_key_data(arrays[name], impl=jax.random.key_impl(jnp.zeros_like(leaf)))
        if _is_key(leaf)
        else arrays[name]
        for name, leaf in named_leaves(template).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)

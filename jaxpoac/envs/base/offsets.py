"""Refusing a JAX environment whose observations would lose their differences in float32."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxpoac.core.origins import refuse_offsets
from jaxpoac.core.products import array_fields
from jaxpoac.core.spaces import Box, Space

_EPISODES, _STEPS = 16, 2


def check_offsets(
    space: Space, example: Any, reset: Callable[..., Any], step: Callable[..., Any]
) -> None:
    """`reset(key)` and `step(key, state)` give a state and an observation like `example`."""

    def wide(observation: Any) -> dict[str, Any]:
        return {
            name: value
            for name, part, value in array_fields(space, observation)
            if isinstance(part, Box) and value.dtype.itemsize >= 4 and value.dtype != np.float32
        }

    def begin(key: PRNGKeyArray) -> list[Any]:
        seen = [reset(key)]
        for number in range(_STEPS):
            seen.append(step(jax.random.fold_in(key, number), seen[-1][0]))
        return [wide(jax.tree.map(jax.numpy.asarray, observation)) for _, observation in seen]

    if not (fields := wide(example)):
        return
    seen = jax.jit(jax.vmap(begin))(jax.random.split(jax.random.key(0), _EPISODES))
    # Under a caller's transformation there are no numbers to look at.
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(seen)):
        for name, field in fields.items():
            readings = np.stack([own[name] for own in seen if name in own])
            refuse_offsets(name, readings, field.shape)

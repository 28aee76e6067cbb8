"""The numbers in a step's `info`, which learners record and never learn from."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpoac.core.env import Info
from jaxpoac.core.spaces import is_real

_OF_THE_STEP = ("discount", "final_observation", "terminated", "truncated")
"""Libraries pass these through `info`, though they are part of the step itself."""
_NUMBERS = jax.Array | np.ndarray | np.generic | int | float


def numbers_in(info: Any, prefix: str = "") -> Info:
    """Each single real number of a dict. One in a nested dict is named `outer/inner`."""
    found: Info = {}
    for key, value in info.items() if isinstance(info, Mapping) else ():
        name = f"{prefix}{key}"
        if name in _OF_THE_STEP:
            continue
        if isinstance(value, _NUMBERS) and not np.ndim(value) and is_real(_dtype(value)):
            found[name] = jnp.asarray(value, jnp.float32)
        found |= numbers_in(value, f"{name}/")
    return found


def _dtype(number: Any) -> Any:
    return getattr(number, "dtype", type(number))

"""Recording the numbers that an environment gives in `info`."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxpoac.core.env import Env, Info
from jaxpoac.core.errors import InputError, unknown_name
from jaxpoac.core.spaces import Box
from jaxpoac.learn.collection.base import Played


def final_means(env: Env, played: Played, finished: Bool[Array, "L N"] | None) -> Info | None:
    """Each number's mean at the `finished` steps. NaN stands for a number that was not given."""
    if finished is None or not env.info_names:
        return None
    absent = jnp.full(finished.shape, jnp.nan, jnp.float32)
    columns = {name: (played.info or {}).get(name, absent) for name in env.info_names}
    return {name: jnp.nanmean(rows, where=finished) for name, rows in columns.items()}


def with_told_info(env: Env, played: Played, info: Any) -> Played:
    if info is None:
        return played
    if not isinstance(info, Mapping):
        raise InputError(f"info must be a dict of arrays, not a {type(info).__name__}.")
    for name in info.keys() - set(env.info_names):
        raise unknown_name("entry of `info_names`", str(name), env.info_names)
    axes = dict(zip(("steps", "streams"), played.taken.shape, strict=True))
    checked = {name: Box(()).check(f"info[{name!r}]", info[name], axes) for name in info}
    return played._replace(info=checked)

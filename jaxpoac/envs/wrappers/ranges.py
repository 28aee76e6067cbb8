"""gymnax params written `name=LOW..HIGH`, which are drawn uniformly for each episode."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.envs.base.options import parse_options
from jaxpoac.envs.wrappers.draws import draw_per_episode

Ranges = dict[str, tuple[Any, Any]]


def split_ranges(text: str, kinds: Mapping[str, type], owner: str) -> tuple[str, Ranges]:
    """The options with each range replaced by its low end, and the ranges by name."""
    plain, ranges = [], {}
    for item in text.split(","):
        name, _, value = item.partition("=")
        low, dots, high = value.partition("..")
        if dots and name.strip().lower() != "hide":
            item = f"{name}={low}"
            ends = [parse_options(f"{name}={end}", kinds, owner) for end in (low, high)]
            (name, first), (_, last) = (end.popitem() for end in ends)
            if kinds[name] not in (int, float) or not -math.inf < first <= last < math.inf:
                raise InputError(f"The range of {name} needs two numbers in order, not {value!r}.")
            ranges[name] = first, last
        plain.append(item)
    return ",".join(plain), ranges


def with_ranges(env: Any, ranges: Ranges) -> Env:
    """`env` comes from `from_gymnax`. A range of whole numbers includes both ends."""
    if not ranges:
        return env
    if env.params is None:
        raise InputError(f"This environment cannot draw {min(ranges)}: it needs static params.")
    return draw_per_episode(jax.tree_util.Partial(_drawn, env, ranges))


def _drawn(env: Any, ranges: Ranges, key: PRNGKeyArray) -> Env:
    values = {}
    for name, own in zip(sorted(ranges), jax.random.split(key, len(ranges)), strict=True):
        low, high = ranges[name]
        if jnp.issubdtype(jnp.result_type(low), jnp.integer):
            values[name] = jax.random.randint(own, (), low, high + 1, jnp.int32)
        else:
            values[name] = jax.random.uniform(own, (), jnp.float32, low, high)
    return dataclasses.replace(env, params=dataclasses.replace(env.params, **values))

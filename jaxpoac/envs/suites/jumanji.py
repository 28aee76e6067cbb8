"""Jumanji's environments with one reward. An observation is a dict of its arrays."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxpoac.core.env import Outcome
from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.core.foreign_spaces import convert_space, is_counted
from jaxpoac.core.products import MASK_FIELD, MultiDiscrete
from jaxpoac.core.pytrees import named_leaves
from jaxpoac.core.spaces import Space
from jaxpoac.envs.suites.base import Game, Suite

_LONGEST_MASK = 2**16


def _make(name: str, **options: Any) -> Game:
    env = require("jumanji", "jumanji").make(name, **options)
    if env.reward_spec.shape:
        raise InputError(f"{name} pays each of several agents, and a learner takes one reward.")
    actions, limit = _actions(env.action_spec), getattr(env, "time_limit", None)

    def shown(observation: Any) -> dict[str, Any]:
        fields = named_leaves(observation)
        if MASK_FIELD in fields:
            legal = _joint_mask(fields[MASK_FIELD], actions)
            # At a dead end, such as a trapped snake's, Jumanji waits for an illegal action.
            fields[MASK_FIELD] = legal | ~legal.any()
        return fields

    def reset(key: Any) -> tuple[Any, Any]:
        state, now = env.reset(key)
        return (state, jnp.int32(0)), shown(now.observation)

    def step(key: Any, held: Any, action: Any) -> tuple[Any, Outcome, Any]:
        state, now = env.step(held[0], action.astype(env.action_spec.dtype))
        steps = held[1] + 1
        # Most of them report their time limit as a true end.
        cut = jnp.any(now.discount > 0) | (limit is not None and steps >= limit)
        flags = now.last() & ~cut, now.last() & cut
        return (state, steps), Outcome(shown(now.observation), now.reward, *flags), now.extras

    return Game(reset, step, actions, limit=limit)


def _actions(spec: Any) -> Space:
    if is_counted(spec) or not jnp.issubdtype(spec.dtype, jnp.integer):
        return convert_space(spec, "actions")
    low, high = (np.broadcast_to(end, spec.shape).ravel() for end in (spec.minimum, spec.maximum))
    return MultiDiscrete(tuple((high - low + 1).tolist()), tuple(low.tolist()), spec.shape)


def _joint_mask(mask: Array, actions: Space) -> Bool[Array, " A"]:
    """Jumanji gives an axis to each entry of an action, or else a row."""
    counts = actions.counts if isinstance(actions, MultiDiscrete) else (actions.width,)
    mask = jnp.asarray(mask, bool)
    if mask.shape == counts:
        return mask.ravel()
    if mask.ndim != 2 or len(mask) != len(counts) or mask.shape[1] > min(counts):
        raise InputError(f"Its mask has the shape {mask.shape}, which fits no actions of {counts}.")
    if (actions.count or np.inf) > _LONGEST_MASK:
        raise InputError(
            f"Its {len(counts)} agents have over {_LONGEST_MASK:,} joint actions, too many to mask."
        )
    # A spec may declare a last value that the mask leaves out.
    rows = (jnp.pad(row, (0, count - len(row))) for row, count in zip(mask, counts, strict=True))
    return functools.reduce(lambda joint, row: (joint[:, None] & row[None]).ravel(), rows)


SUITE = Suite(lambda: require("jumanji", "jumanji").registered_environments(), _make, "time_limit")

"""The parts that the actor-critic and PPO get from a task's spaces."""

import math
import numbers
from typing import Any

import jax

from jaxpoac.core.checks import checked_setting
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.core.settings import SWITCH
from jaxpoac.core.spaces import Box
from jaxpoac.learn.builders.options import Options
from jaxpoac.memory.counts import counted_pairs
from jaxpoac.memory.records import cell_size, worth_recording
from jaxpoac.memory.traces import MOST_PRODUCTS
from jaxpoac.policies.distributions import has_wide_bounds
from jaxpoac.policies.encoders import has_image

_USUAL_PRODUCTS = 128
_MOST_EMBEDDED = 256
_MOST_REACH = 512
"""Unless more is asked for."""


def chosen_parts(method: str, env: Env, options: Options) -> dict[str, Any]:
    """The parts that are set, or else follow from the spaces.

    A user's own parts get none beside them unasked, since their inputs may have a fixed size.
    """
    observations, actions, memory = env.observation_space, env.action_space, options.memory
    named = options.actor is None and isinstance(memory, str | numbers.Real)
    traces = (
        named and method == "actor-critic" and str(memory).lower().lstrip().startswith("traces")
    )
    # A board's cells go to the records, which an encoder would hide them from.
    board = traces and cell_size(observations, actions) and worth_recording(observations, actions)
    flat = (
        board or not has_image(observations)
        if options.encoder is None
        else options.encoder == "flat"
    )
    pairs = observations.width * actions.width
    suited = {
        "encoder": "conv" if named and not flat else "flat",
        "action_map": "sinh" if has_wide_bounds(actions) else "linear",
        # On control tasks, attention was measured to cost more than it gives.
        "attention": SWITCH[traces and not isinstance(actions, Box)],
        "records": SWITCH[traces and worth_recording(observations, actions)],
        "counts": SWITCH[bool(traces and flat and counted_pairs(observations))],
        # Many products are slow and mostly noise, and the records hold what followed each action.
        "products": SWITCH[not traces or not _USUAL_PRODUCTS < pairs <= MOST_PRODUCTS],
        "reach": _usual_reach(env),
    }
    given = {name: checked_setting(name, getattr(options, name)) for name in suited}
    parts = {name: suited[name] if given[name] is None else given[name] for name in suited}
    if parts["attention"] == "off" and given["reach"] is not None:
        raise InputError("`reach` has no effect without attention. Leave it out.")
    reach: Any = parts["reach"] if parts["attention"] == "on" else None
    # Rows that steps share, or that few episodes reach, add only noise and cost.
    embeds = options.actor is None and (env.horizon or math.inf) <= (reach or 0) <= _MOST_EMBEDDED
    embedding = checked_setting("step_embedding", options.step_embedding) or SWITCH[embeds]
    return parts | {"reach": reach, "step_embedding": embedding}


def _usual_reach(env: Env) -> int:
    """The horizon or, if that is less, the steps over which the discount falls to a third."""
    discount = 1.0 if isinstance(env.discount, jax.core.Tracer) else float(env.discount)
    fades = max(round(1 / (1 - discount)), 32) if discount < 1 else _MOST_REACH
    return min(env.horizon or _MOST_REACH, fades, _MOST_REACH)

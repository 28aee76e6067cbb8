"""The parts that the actor-critic and PPO get from a task's spaces."""

import math
import numbers
from typing import Any

from jaxpoac.core.env import Env, known_discount
from jaxpoac.core.errors import InputError
from jaxpoac.core.products import has_real_part
from jaxpoac.core.settings import SWITCH
from jaxpoac.core.spaces import Box
from jaxpoac.memory.counts import counted_pairs
from jaxpoac.memory.records import cell_size, worth_recording
from jaxpoac.memory.traces import MOST_PRODUCTS
from jaxpoac.networks.architecture import DEFAULT_ACTOR, Architecture
from jaxpoac.networks.distributions import has_wide_bounds
from jaxpoac.networks.encoders import has_image

_USUAL_PRODUCTS = 128
_MOST_EMBEDDED = 256
_MOST_REACH = 512
"""Unless more is asked for."""


def architecture_for(env: Env, given: Architecture, traces_have_parts: bool) -> Architecture:
    """`given`, whose open fields are None, completed from the spaces.

    Attention, the filter, records and counts come with traces, if `traces_have_parts`.
    A user's own parts get none beside them unasked, since their inputs may have a fixed size.
    """
    observations, actions, memory = env.observation_space, env.action_space, given.memory
    named = given.actor is DEFAULT_ACTOR and isinstance(memory, str | numbers.Real)
    traces = named and traces_have_parts and str(memory).lower().lstrip().startswith("traces")
    # Without copying, attention was measured to cost more than it gives on control tasks.
    attends = traces and (given.copying != "off" or not isinstance(actions, Box))
    attention = given.attention or SWITCH[attends]
    copying = given.copying or SWITCH[attention == "on" and given.actor is DEFAULT_ACTOR]
    lean = traces and copying == "on"
    cells = cell_size(observations, actions)
    # Beside the general parts, a few actions gain by records only of outcomes that can be tallied.
    least = 16 if lean and not cells and has_real_part(observations) else 5
    recorded = traces and worth_recording(observations, actions, least)
    # A board's cells go to the records, which an encoder would hide them from.
    usual_flat = (recorded and cells > 0) or not has_image(observations)
    flat = usual_flat if given.encoder is None else given.encoder == "flat"
    pairs = observations.width * actions.width
    suited: dict[str, Any] = {
        "encoder": "conv" if named and not flat else "flat",
        "action_map": "sinh" if has_wide_bounds(actions) else "linear",
        "attention": attention,
        "copying": copying,
        "filter": SWITCH[lean and "+" not in str(memory)],
        "sums": SWITCH[lean],
        "records": SWITCH[recorded],
        "counts": SWITCH[bool(traces and flat and counted_pairs(observations))],
        # Many products are slow and mostly noise, and the records hold what followed each action.
        "products": SWITCH[not (lean or (traces and _USUAL_PRODUCTS < pairs <= MOST_PRODUCTS))],
    }
    parts = given._replace(
        **{name: suited[name] for name in suited if getattr(given, name) is None}
    )
    if parts.attention == "off" and given.reach is not None:
        raise InputError("`reach` has no effect without attention. Leave it out.")
    reach = (given.reach or _usual_reach(env)) if parts.attention == "on" else 0
    # Rows that steps share, or that few episodes reach, add only noise and cost.
    embeds = given.actor is DEFAULT_ACTOR and (env.horizon or math.inf) <= reach <= _MOST_EMBEDDED
    return parts._replace(reach=reach, step_embedding=given.step_embedding or SWITCH[embeds])


def _usual_reach(env: Env) -> int:
    """The horizon or, if that is less, the steps over which the discount falls to a third."""
    discount = known_discount(env)
    fades = max(round(1 / (1 - discount)), 32) if discount < 1 else _MOST_REACH
    return min(env.horizon or _MOST_REACH, fades, _MOST_REACH)

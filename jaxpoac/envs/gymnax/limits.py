"""A gymnax environment's time limit, as a horizon and where a horizon goes past it."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxpoac.core.env import MAX_HORIZON
from jaxpoac.core.errors import InputError
from jaxpoac.envs.gymnax.export import Params
from jaxpoac.envs.gymnax.steps import truncates_at_once

LIMIT = "max_steps_in_episode"


def time_limit(params: Any) -> int | None:
    """The limit, if it can be a horizon. gymnax's base params have 1, which stands for none."""
    limit = getattr(params, LIMIT, None)
    if limit is None or isinstance(limit, jax.core.Tracer):
        return None
    return int(np.max(limit)) if 1 < np.max(limit) <= MAX_HORIZON else None


def params_reaching(env: Any, params: Any, horizon: int, raised: bool = False) -> Any:
    """`params` themselves if their limit allows `horizon`, or else with the default limit raised.

    `raised` says that their limit stands in for the default already. Any other is refused.
    """
    limit = getattr(params, LIMIT, None)
    if limit is None or isinstance(limit, jax.core.Tracer) or horizon <= np.min(limit):
        return params
    if np.max(limit) <= 1 and not truncates_at_once(env, params):
        return params
    default = getattr(getattr(env, "default_params", None), LIMIT, None)
    # An exported task's limit is its own horizon, past which its tables may not reach.
    if (raised or np.array_equal(limit, default)) and not isinstance(params, Params):  # type: ignore[arg-type]
        kind = type(limit) if isinstance(limit, int | float) else limit.dtype.type
        if dataclasses.is_dataclass(params) and not isinstance(params, type):
            return dataclasses.replace(params, **{LIMIT: kind(horizon)})
        if hasattr(params, "_replace"):
            return params._replace(**{LIMIT: kind(horizon)})
    raise limit_refusal(horizon, int(np.min(limit)))


def limit_refusal(horizon: int, limit: int) -> InputError:
    return InputError(
        f"The horizon is {horizon:,}, but this environment's {LIMIT} was set to {limit:,}, which "
        "ends every episode sooner. Raise that limit, or lower `horizon`."
    )

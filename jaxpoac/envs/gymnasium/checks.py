"""Gymnasium environments on which a run would not mean what it says."""

from typing import Any

from jaxpoac.core.errors import InputError
from jaxpoac.core.extras import require
from jaxpoac.envs.gymnasium import sources


def check_usable(env: Any) -> None:
    with sources.singles(env) as singles:
        for one in [env, *singles]:
            for wrapper in list(sources.layers(one))[:-1]:
                _check_keeps_no_statistics(wrapper)
    base = env.unwrapped
    if sources.is_vector(env) and _batch_size(base) not in (0, base.num_envs):
        raise InputError(
            f"Each step of this vector environment answers for only {_batch_size(base)} of its "
            f"{base.num_envs} copies. Leave its batch_size out."
        )


def _check_keeps_no_statistics(wrapper: Any) -> None:
    """Gymnasium's wrappers have a switch. One of the user's is known by its running moments."""
    running = getattr(wrapper, "update_running_mean", None)
    if running is None:
        gymnasium = require("gymnasium", "gymnasium")
        held = [item for item in vars(wrapper).values() if callable(getattr(item, "update", None))]
        if isinstance(wrapper, gymnasium.ObservationWrapper | gymnasium.RewardWrapper):
            held += [wrapper] if {"count", "n"} & vars(wrapper).keys() else []
        running = any(map(_has_moments, held))
    if running:
        raise InputError(
            f"{type(wrapper).__name__} keeps running statistics. A saved policy would lack them, "
            "and so would not earn what was reported. Remove the wrapper: the learner normalises "
            "observations and rewards by itself. Fixed statistics are accepted: set the wrapper's "
            "update_running_mean to False."
        )


def _has_moments(item: Any) -> bool:
    attributes = getattr(item, "__dict__", ())
    names = {name.lower().strip("_").removeprefix("running_") for name in attributes}
    return "mean" in names and bool(names & {"var", "variance", "std", "m2"})


def _batch_size(vector: Any) -> int:
    """ALE's or EnvPool's."""
    return sources.pool_setting(vector, "batch_size") or getattr(vector, "batch_size", 0)

"""Whether a Gymnasium environment clips its rewards, so that a value is not the task's score."""

from typing import Any

from jaxpoac.envs.gymnasium import sources

_WRAPPERS = {"ClipReward", "ClipRewardEnv"}
"""Gymnasium's, for one environment or a vector of them, and that of Stable-Baselines3."""


def clipping_note(env: Any) -> str | None:
    with sources.singles(env) as singles:
        layers = [layer for one in (env, *singles) for layer in sources.layers(one)]
    kinds = {kind.__name__ for layer in layers for kind in type(layer).__mro__}
    note = "so values are not the task's own scores"
    if wrappers := kinds & _WRAPPERS:
        return f"{min(wrappers)} clips the rewards, {note}."
    if sources.pool_setting(env, "reward_clip"):
        return f"EnvPool clips the rewards, {note}. Pass reward_clip=False for those."
    # ALE keeps no record of its arguments, but make_vec does.
    spec = env.unwrapped.spec
    if "AtariVectorEnv" in kinds and (spec is None or spec.kwargs.get("reward_clipping", True)):
        unless = " unless it was built with reward_clipping=False" * (spec is None)
        remedy = " Pass reward_clipping=False for those." * (spec is not None)
        return f"ALE's vector environment clips rewards to ±1{unless}, {note}.{remedy}"
    return None

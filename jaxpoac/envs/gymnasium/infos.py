"""The numbers in a Gymnasium environment's `info`. It declares none, so an episode is tried."""

import dataclasses

import numpy as np

from jaxpoac.envs.base.infos import numbers_in
from jaxpoac.envs.gymnasium.copies import Copies
from jaxpoac.envs.gymnasium.env import GymnasiumEnv

_MOST_STEPS = 256


def found_info_names(env: GymnasiumEnv) -> tuple[str, ...]:
    """Those of an episode's first step and its last, where some give their summary."""
    one = np.ones(1, bool)
    with Copies(dataclasses.replace(env, subprocesses=0), 1, trial=True) as copies:
        observation, names = copies.reset(one, [0]), set[str]()
        # A user's vector environment may be recording its episodes, so it plays none.
        steps = 1 if copies.borrowed else min(env.horizon, _MOST_STEPS)
        for step in range(steps):
            observation, _, *ends = copies.step(copies.allowed_actions(observation), one)
            if step in (0, steps - 1) or np.any(ends):
                names.update(numbers_in(copies.info(0)))
            if np.any(ends):
                break
    return tuple(sorted(names))

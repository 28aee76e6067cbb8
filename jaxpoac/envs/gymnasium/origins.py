"""The origins of a Gymnasium environment's readings. It declares none, so episodes are tried."""

import dataclasses
from typing import Any

import numpy as np

from jaxpoac.core.errors import InputError
from jaxpoac.core.origins import blurs, suited_origins
from jaxpoac.core.products import array_fields, with_origins
from jaxpoac.core.spaces import Box
from jaxpoac.envs.gymnasium.copies import Copies
from jaxpoac.envs.gymnasium.env import GymnasiumEnv

_EPISODES, _STEPS = 8, 8


def with_found_origins(env: GymnasiumEnv) -> GymnasiumEnv:
    space, one = env.observation_space, np.ones(1, bool)
    parts = [part for _, part, _ in array_fields(space, space.blank())]
    real = [isinstance(part, Box) and not part.pixels for part in parts]
    if not any(real):
        return env
    with Copies(dataclasses.replace(env, subprocesses=0), 1, trial=True) as copies:
        seen, firsts = list[Any](), []
        for seed in range(_EPISODES):
            observation = copies.reset(one, [seed])
            firsts.append(len(seen))
            seen.append(copies.readings())
            # Only large numbers, or those of a wider type, can have anything to lose.
            if not any(_may_lose(x) for x, own in zip(seen[0], real, strict=True) if own):
                return env
            # A user's vector environment may be recording its episodes, so it plays none.
            for _ in range(min(env.horizon, 1 if copies.borrowed else _STEPS)):
                observation, _, *ends = copies.step(copies.allowed_actions(observation), one)
                seen.append(copies.readings())
                if np.any(ends):
                    break
    origins = []
    for own, field, *rows in zip(real, copies.fields, *seen, strict=True):
        readings = np.float64(np.concatenate(rows)).reshape(len(rows), -1)
        episodes = np.split(readings.clip(-(2**64), 2**64), firsts[1:])
        moves = np.max([np.ptp(episode, axis=0) for episode in episodes], axis=0)
        origins.append(suited_origins(readings, moves) * own)
        size, spread = np.abs(readings).max(axis=0), np.ptp(readings.clip(-(2**64), 2**64), axis=0)
        # The very largest integers are codes, and not readings.
        lost = field.integers & (size < 2**63) & (size > 2**53 + 2**46 * spread)
        lost |= (origins[-1] != 0) & blurs(moves, np.abs(readings - origins[-1]).max(axis=0))
        if lost.any():
            raise InputError(
                f"Coordinate {lost.argmax()} of the environment's {field.name} is near "
                f"{size[lost][0]:.4g}, and no one offset keeps its differences from being rounded "
                "away. Subtract each episode's own from it."
            )
    return dataclasses.replace(env, declared_observations=with_origins(space, origins))


def _may_lose(reading: np.ndarray) -> bool:
    size = np.abs(reading).max()
    return bool(size >= 2**24 or (size >= 16 and reading.dtype == np.float64))

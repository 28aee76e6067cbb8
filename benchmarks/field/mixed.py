"""A Gymnasium task whose observation has lost its spaces and its coordinates."""

from typing import Any

import gymnasium
import numpy as np

NOISE = 0.02


class Mixed(gymnasium.ObservationWrapper):
    """The one-hot or flat observation, through a fixed random map of full rank, and some noise.

    The map is dense, and stretches its directions by factors from 0.5 to 2.
    """

    def __init__(self, env: gymnasium.Env):
        super().__init__(env)
        width, rng = gymnasium.spaces.flatdim(env.observation_space), np.random.default_rng(0)
        left, right = np.linalg.qr(rng.normal(size=(2, width, width))).Q
        self.matrix = left * np.geomspace(0.5, 2, width) @ right
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (width,), np.float32)
        self._noise = np.random.default_rng(0)

    def observation(self, observation: Any) -> np.ndarray:
        flat = gymnasium.spaces.flatten(self.env.observation_space, observation)
        return np.float32(flat @ self.matrix + NOISE * self._noise.normal(size=len(flat)))

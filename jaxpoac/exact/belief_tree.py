"""The beliefs that can occur at each step, with equal ones merged."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.exact.graphs import StepPlan
from jaxpoac.exact.work import product_work
from jaxpoac.models.dynamics import Dynamics

_RESOLUTION = 2.0**42
"""Beliefs that agree to about 13 decimals count as equal."""


class _Layer(NamedTuple):
    """Edges from each (belief, action) to the beliefs that can follow it."""

    rewards: Float[np.ndarray, "N A"]
    source: Int[np.ndarray, " E"]
    chance: Float[np.ndarray, " E"]
    target: Int[np.ndarray, " E"]
    observation: Int[np.ndarray, " E"]


class BeliefTree:
    """Grows one step at a time. `beliefs` are those at step `depth`, after its observation."""

    def __init__(self, model: Dynamics) -> None:
        self.model = model
        self._layers: list[_Layer] = []
        self._stored_bytes = 0
        self._salt = np.random.default_rng(0).integers(2**64, size=model.states, dtype=np.uint64)
        joint = model.first_emission().T * model.start
        self._first_observations = np.flatnonzero(joint.any(axis=1))
        joint = joint[self._first_observations]
        self._first_chance = joint.sum(axis=1)
        self._first_target = self._settle(joint / self._first_chance[:, None])

    @property
    def depth(self) -> int:
        return len(self._layers)

    def growth_work(self) -> float:
        model = self.model
        pairs = len(self.beliefs) * model.actions
        products = 4 * product_work(pairs, model.states, model.states + model.observations)
        outcomes = model.actions * model.observations
        products += (self.branches + model.states) * model.states * outcomes / 32
        return products + self.branches * (150 + 12 * model.states)

    def growth_bytes(self) -> int:
        model = self.model
        per_belief = model.actions * (model.states + model.observations)
        new = len(self.beliefs) * per_belief + self.branches * (10 + 3 * model.states)
        return self._stored_bytes + 8 * new

    def grow(self) -> None:
        model, emission = self.model, self.model.later_emission()
        rewards = self.beliefs @ model.reward_at(self.depth)
        moved = model.push_each(self.depth, self.beliefs[None])
        chances = moved @ emission
        action, belief, observation = np.nonzero(chances)
        chance = chances[action, belief, observation]
        children = moved[action, belief] * emission[action, :, observation]
        children /= chance[:, None]
        target = self._settle(children, self.depth + 1)
        source, seen = belief * model.actions + action, observation.astype(np.int32)
        self._layers.append(_Layer(rewards, source, chance, target, seen))
        self._stored_bytes += sum(table.nbytes for table in self._layers[-1])

    def root_value(self, values: Float[np.ndarray, " N"]) -> float:
        """The optimal value, given the optimal value of each of `beliefs`."""
        for layer in reversed(self._layers):
            values = self._action_values(layer, values).max(axis=1)
        return float(self._first_chance @ values[self._first_target])

    def plans(
        self, values: Float[np.ndarray, " N"]
    ) -> tuple[Int[np.ndarray, " O"], list[StepPlan]]:
        """The belief after each first observation, and how to earn `root_value` up to `depth`."""
        model, plans = self.model, list[StepPlan]()
        for layer in reversed(self._layers):
            worth = self._action_values(layer, values)
            values, actions = worth.max(axis=1), worth.argmax(axis=1)
            belief, action = np.divmod(layer.source, model.actions)
            taken, links = (
                action == actions[belief],
                np.zeros((len(values), model.observations), int),
            )
            links[belief[taken], layer.observation[taken]] = layer.target[taken]
            plans.insert(0, StepPlan(actions, links))
        first = np.zeros(model.observations, int)
        first[self._first_observations] = self._first_target
        return first, plans

    def _action_values(self, layer: _Layer, later: np.ndarray) -> Float[np.ndarray, "N A"]:
        future = np.bincount(layer.source, layer.chance * later[layer.target], layer.rewards.size)
        return layer.rewards + self.model.discount * future.reshape(layer.rewards.shape)

    def _settle(self, beliefs: Float[np.ndarray, "E S"], step: int = 0) -> Int[np.ndarray, " E"]:
        """Keep the distinct beliefs, count their branches, and return where each one went."""
        cells = np.rint(beliefs * _RESOLUTION).astype(np.uint64)
        # Folding the high bits down keeps round numbers such as 1/2 from sharing hashes.
        cells ^= cells >> np.uint64(21)
        cells ^= cells >> np.uint64(11)
        _, firsts, target = np.unique(cells @ self._salt, return_index=True, return_inverse=True)
        self.beliefs: Float[np.ndarray, "N S"] = beliefs[firsts]
        outcomes = self.model.pull_each(step, self.model.later_emission().mT).mT
        chunks = np.array_split(self.beliefs, 1 + len(firsts) * outcomes[:, 0].size // 2**20)
        self.branches = sum(int(np.count_nonzero(chunk @ outcomes)) for chunk in chunks)
        return target

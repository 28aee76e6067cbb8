"""Tiny models, and an oracle that walks every history with plain loops."""

import numpy as np
import pytest

from jaxpoac.memory.windows import Windows
from jaxpoac.models.tabular import make_tabular


class Oracle:
    """Histories carry `joint`, the probability of each state together with the history."""

    @staticmethod
    def model(seed, sizes=(3, 2, 2), horizon=3, varying=False, by_action=False, sparse=False):
        rng = np.random.default_rng(seed)
        states, actions, observations = sizes

        def rows(*shape):
            weights = rng.exponential(size=shape)
            if sparse:
                weights *= weights >= 0.4 * weights.max(axis=-1, keepdims=True)
            return weights / weights.sum(axis=-1, keepdims=True)

        steps = (horizon,) * varying
        return make_tabular(
            rows(*steps, states, actions, states),
            rows(*(actions,) * by_action, states, observations),
            rng.normal(size=(*steps, states, actions)),
            rows(states),
            discount=0.9,
            horizon=horizon,
        )

    @staticmethod
    def windows(model, memory):
        return Windows(model.observations, model.actions, memory)

    def policy(self, model, memory, seed=0, batch=()):
        shape = (*batch, model.horizon, self.windows(model, memory).count)
        return np.random.default_rng(seed).dirichlet(np.ones(model.actions), shape)

    @staticmethod
    def first(model):
        return list(model.start * model.first_emission().T)

    @staticmethod
    def after(model, step, joint, action):
        """The joint after `action`, for each next observation."""
        moved = joint @ model.transition_at(step)[:, action]
        return list(moved * model.later_emission()[action].T)

    def earned(self, model, windows, probs, step, window, joint):
        if step == model.horizon or not joint.any():
            return 0.0
        total = 0.0
        for action in np.flatnonzero(probs[step, window]):
            future = sum(
                self.earned(model, windows, probs, step + 1, windows.advance(window, action, o), j)
                for o, j in enumerate(self.after(model, step, joint, action))
            )
            reward = joint @ model.reward_at(step)[:, action]
            total += probs[step, window, action] * (reward + model.discount * future)
        return total

    def value(self, model, memory, probs):
        windows = self.windows(model, memory)
        first = enumerate(self.first(model))
        return sum(self.earned(model, windows, probs, 0, o, joint) for o, joint in first)

    def optimum(self, model):
        def best(step, joint):
            if step == model.horizon or not joint.any():
                return 0.0
            return max(
                joint @ model.reward_at(step)[:, action]
                + model.discount
                * sum(best(step + 1, j) for j in self.after(model, step, joint, action))
                for action in range(model.actions)
            )

        return sum(best(0, joint) for joint in self.first(model))

    def histories(self, model, memory, steps):
        """(step, past, law of the observation and state) for each history before o_step."""
        windows = self.windows(model, memory)
        level = [(0, self.first(model))]
        for step in range(steps):
            yield from ((step, past, np.array(law) / np.sum(law)) for past, law in level)
            level = [
                (
                    windows.next_past(past * model.observations + o, action),
                    self.after(model, step, joint, action),
                )
                for past, law in level
                for o, joint in enumerate(law)
                if joint.any()
                for action in range(model.actions)
            ]


@pytest.fixture(scope="session")
def oracle():
    return Oracle()

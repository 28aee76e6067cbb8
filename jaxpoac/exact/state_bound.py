"""What an agent that saw the state could earn: an upper bound on every policy."""

import numpy as np
from jaxtyping import Float

from jaxpoac.core.env import horizon_of
from jaxpoac.core.errors import check_fits
from jaxpoac.models.dynamics import Dynamics


class StateBound:
    """Optimal action values of the fully observed model, discounted to step 0."""

    def __init__(self, model: Dynamics) -> None:
        horizon = horizon_of(model)
        check_fits("Planning", 8 * horizon * model.states * model.actions, "Lower `horizon`.")
        self.action_values: Float[np.ndarray, "H S A"]
        self.action_values = np.empty((horizon, model.states, model.actions))
        # Rounded rows may sum to a little over one, and the bound must still hold.
        emitted = model.later_emission().sum(axis=2)
        values, sizes = np.zeros((2, model.states))
        for step in reversed(range(horizon)):
            reward = model.discount**step * model.reward_at(step)
            later = emitted[:, None] * np.stack([values, sizes])
            future, sizes = model.pull_each(step, later).transpose(1, 2, 0)
            self.action_values[step] = reward + future
            values = self.action_values[step].max(axis=1)
            best = np.arange(model.states), self.action_values[step].argmax(axis=1)
            sizes = (np.abs(reward) + sizes)[best]
        first = model.first_emission().T * model.start
        self.value = float((first @ self.action_values[0]).max(axis=1).sum())
        self.tolerance = 1e-11 * float(model.start @ sizes)
        """Values closer than this differ by rounding alone. Avoidable penalties do not count."""

"""Exhaustive search over deterministic finite-memory policies, by branch and bound."""

import numpy as np
from jaxtyping import Int

from jaxpoac.exact.state_bound import StateBound
from jaxpoac.exact.window_chain import WindowChain

_BUDGET = 2**22
"""Table entries that the search may touch before it gives up."""


def better_policies(
    chain: WindowChain, bound: StateBound, incumbent: float
) -> Int[np.ndarray, "N H W"] | None:
    """Policies that beat `incumbent`, the best first; None if there are too many to search.

    Actions are fixed one window at a time. A partial policy's ceiling lets the steps after the
    current one see the state, so it falls as actions are fixed and ends at the policy's value.
    """
    horizon, states, actions = bound.action_values.shape
    count = chain.windows.count
    occupancy = chain.first()
    choices = np.zeros((1, horizon, count), int)
    earned, spent = np.zeros(1), 0
    for step in range(horizon):
        scores = occupancy @ bound.action_values[step]
        ceiling = earned + scores.max(axis=2).sum(axis=1)
        regrets = scores.max(axis=2, keepdims=True) - scores
        choices[:, step] = regrets.argmin(axis=2)
        visited = occupancy.sum(axis=2) > 0
        parent = np.flatnonzero(ceiling > incumbent + bound.tolerance)
        ceiling, choices = ceiling[parent], choices[parent]
        # The last step's greedy actions are already its best.
        if step == horizon - 1 or not len(parent):
            break
        for window in np.flatnonzero(visited.any(axis=0)):
            lowered = ceiling[:, None] - regrets[parent, window]
            distinct = visited[parent, window, None] | (np.arange(actions) == 0)
            rows, action = np.nonzero(distinct & (lowered > incumbent + bound.tolerance))
            spent += len(rows) * count * (horizon + states)
            if spent > _BUDGET:
                return None
            parent, ceiling, choices = parent[rows], lowered[rows, action], choices[rows]
            choices[:, step, window] = action
        chosen = chain.choose(occupancy[parent], chain.one_hot(choices[:, step]))
        reward = chain.model.discount**step * chain.model.reward_at(step)
        earned = earned[parent] + np.einsum("bkas,sa->b", chosen, reward)
        occupancy = chain.emit(chain.move(step, chosen))
    return choices[np.argsort(-ceiling)]

"""The Markov chain on (window, state) that a model and a memory length define."""

from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.errors import check_fits
from jaxpoac.memory.windows import Windows
from jaxpoac.models.dynamics import Dynamics


class WindowChain:
    """One step of the chain, forward or backward, for a batch of B policies.

    A window splits as (D, K): the part that the next step drops, and the part that it keeps.
    The next window is (K, action, observation), so each step is a reshape and a few products.
    Without memory nothing is kept, and the action is dropped too.
    """

    def __init__(self, model: Dynamics, windows: Windows) -> None:
        self.model, self.windows = model, windows
        self.kept = max(windows.pasts // windows.actions, 1)
        self.emission = model.later_emission().swapaxes(1, 2)  # A O S

    def check_fits(self, tables: int) -> None:
        """Refuse to hold so many [W,S] tables at once, besides those that a step needs."""
        entries = self.windows.count * max(self.model.states, self.model.actions)
        check_fits(
            f"Exact values with `memory={self.windows.memory}`",
            8 * (tables + 3) * entries,
            "Lower `memory` or `horizon`.",
        )

    def one_hot(self, choices: Int[np.ndarray, "*rows"]) -> Float[np.ndarray, "*rows A"]:
        probs = np.zeros((choices.size, self.model.actions))
        probs[np.arange(choices.size), choices.ravel()] = 1
        return probs.reshape(*choices.shape, self.model.actions)

    def first(self) -> Float[np.ndarray, "1 W S"]:
        joint = np.zeros((1, self.windows.count, self.model.states))
        joint[0, : self.windows.observations] = self.model.first_emission().T
        return joint * self.model.start

    def choose(
        self, occupancy: Float[np.ndarray, "#B W S"], probs: Float[np.ndarray, "#B W A"]
    ) -> Float[np.ndarray, "B K A S"]:
        """The joint law of the kept part, the action and the state."""
        return self._by_kept(probs).swapaxes(2, 3) @ self._by_kept(occupancy)

    def move(self, step: int, chosen: Float[np.ndarray, "B K A S"]) -> Float[np.ndarray, "B K A S"]:
        """The same law, with the next state in place of this one."""
        return _per_action(self.model.push_each, step, chosen)

    def emit(self, moved: Float[np.ndarray, "B K A S"]) -> Float[np.ndarray, "B W S"]:
        if self.windows.memory == 0:
            return np.einsum("bas,aos->bos", moved[:, 0], self.emission)
        return (moved[:, :, :, None] * self.emission).reshape(len(moved), -1, self.model.states)

    def occupancies(
        self, probs: Float[np.ndarray, "B H W A"]
    ) -> Iterator[Float[np.ndarray, "#B W S"]]:
        """The law of (window, state) at each step in turn."""
        occupancy = self.first()
        yield occupancy
        for step in range(probs.shape[1] - 1):
            occupancy = self.emit(self.move(step, self.choose(occupancy, probs[:, step])))
            yield occupancy

    def no_future(self) -> Float[np.ndarray, "1 W S"]:
        return np.zeros((1, self.windows.count, self.model.states))

    def emission_at(self, step: int) -> Float[np.ndarray, "A O S"]:
        """The law of the observation at `step`, given the action before it and the state."""
        if step:
            return self.emission
        return np.broadcast_to(self.model.first_emission().T, self.emission.shape)

    def futures_at(self, step: int, length: int) -> Float[np.ndarray, "A F S"]:
        """The chance of each future's observations if its actions are forced.

        A future is `length` observations from `step` on with the actions between, numbered like
        a window. Past its tables' end, a model repeats its last step.
        """
        chances = self.emission_at(step + length - 1)
        for now in reversed(range(step, step + length - 1)):
            ahead = self.model.pull_each(now, chances)
            chances = self.emission_at(now)[:, :, None] * ahead.reshape(-1, self.model.states)
            chances = chances.reshape(self.model.actions, -1, self.model.states)
        return chances

    def before_observing(
        self, step: int, values: Float[np.ndarray, "B W S"]
    ) -> Float[np.ndarray, "B K A S"]:
        """`values` averaged over the window's newest observation."""
        split = values.reshape(len(values), self.kept, -1, *self.emission.shape[1:])
        return np.einsum("...os,...os->...s", split, self.emission_at(step))

    def action_values(
        self, step: int, next_values: Float[np.ndarray, "B W S"]
    ) -> Float[np.ndarray, "B K A S"]:
        """The return from `step` on, given the kept part, the action and the state."""
        return self.before_acting(step, self.before_observing(step + 1, next_values))

    def before_acting(
        self, step: int, arrival: Float[np.ndarray, "B K A S"]
    ) -> Float[np.ndarray, "B K A S"]:
        """The same, from the return after `step` given the next state."""
        return self.model.reward_at(step).T + self.model.discount * self.pulled(step, arrival)

    def pulled(
        self, step: int, arrival: Float[np.ndarray, "B K A S"]
    ) -> Float[np.ndarray, "B K A S"]:
        return _per_action(self.model.pull_each, step, arrival)

    def values(
        self, action_values: Float[np.ndarray, "#B K A S"], probs: Float[np.ndarray, "#B W A"]
    ) -> Float[np.ndarray, "B W S"]:
        """The return given the window and the state."""
        return self._by_window(self._by_kept(probs) @ action_values)

    def scores(
        self, action_values: Float[np.ndarray, "#B K A S"], occupancy: Float[np.ndarray, "#B W S"]
    ) -> Float[np.ndarray, "B W A"]:
        """What each action in each window adds to the return, weighted by `occupancy`."""
        return self._by_window(self._by_kept(occupancy) @ action_values.swapaxes(2, 3))

    def _by_kept(self, table: Float[np.ndarray, "B W X"]) -> Float[np.ndarray, "B K D X"]:
        return table.reshape(len(table), -1, self.kept, table.shape[-1]).swapaxes(1, 2)

    def _by_window(self, table: Float[np.ndarray, "B K D X"]) -> Float[np.ndarray, "B W X"]:
        return table.swapaxes(1, 2).reshape(len(table), -1, table.shape[-1])


def _per_action(
    move: Callable[[int, np.ndarray], np.ndarray], step: int, rows: Float[np.ndarray, "B K A S"]
) -> Float[np.ndarray, "B K A S"]:
    flat = rows.reshape(-1, *rows.shape[2:]).swapaxes(0, 1)
    return move(step, flat).swapaxes(0, 1).reshape(rows.shape)

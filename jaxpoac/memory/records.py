"""A record for each discrete action: when it was taken, and what followed."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.masks import beside_mask, unmasked
from jaxpoac.core.products import MultiDiscrete
from jaxpoac.core.spaces import Box, Space

MOST_ACTIONS = 4096
_MOST_OBSERVED, _MOST_FOR_LINES = 16, 4
_FADING = 0.95
_SIDES, _CORNERS = ((0, 1), (1, 0), (0, -1), (-1, 0)), ((1, 1), (1, -1), (-1, 1), (-1, -1))


class Record(NamedTuple):
    latest: Float[Array, " A"]
    """One at the last action."""
    taken: Float[Array, " A"]
    """How often."""
    recency: Float[Array, " A"]
    last: Float[Array, "A O"]
    """The observation that last followed it or, on a board, its own cell."""
    total: Float[Array, "A O"]
    """The sum of those or, on a board, all that its cell has shown."""


def cell_size(observations: Space, actions: Space) -> int:
    """The numbers in each cell of a *board*, an observation with one entry per action. Else 0."""
    space, count = beside_mask(observations) or unmasked(observations), actions.count or 0
    cells = len(space.counts) if isinstance(space, MultiDiscrete) else 0
    if not count or (isinstance(space, MultiDiscrete) and len(set(space.counts)) > 1):
        return 0
    if isinstance(space, Box) and len(space.shape) > 1:
        cells = count if count in (space.width, space.width // space.shape[-1]) else 0
    return space.width // count if cells == count > 4 else 0


def worth_recording(observations: Space, actions: Space, least: int) -> bool:
    """A few actions have little to share, the more so if their rows cannot hold what followed."""
    holds = observations.width <= _MOST_OBSERVED or cell_size(observations, actions) > 0
    return (least if holds else 32) <= (actions.count or 0) <= 1024


def grid_shape(actions: Space) -> tuple[int, ...]:
    """Of actions that name a row and a column. Otherwise empty."""
    is_grid = isinstance(actions, MultiDiscrete) and len(actions.counts) == 2
    return actions.counts if is_grid and min(actions.counts) > 2 else ()  # type: ignore[attr-defined]


@dataclasses.dataclass(frozen=True)
class ActionRecords:
    observations: Space
    actions: Any

    def first(self, observation: Any) -> Record:
        zeros, shown = jnp.zeros(self.actions.count, jnp.float32), self._shown(observation)
        own = shown if self._board else jnp.zeros((len(zeros), shown.shape[1]), jnp.float32)
        return Record(zeros, zeros, zeros, own, own)

    def advance(self, carry: Record, action: Any, observation: Any) -> Record:
        latest = jax.nn.one_hot(self.actions.index(action), self.actions.count, dtype=jnp.float32)
        shown, followed = self._shown(observation), latest[:, None] > 0
        if self._board:
            last, total = shown, jnp.maximum(carry.total, shown)
        else:
            last, total = (
                jnp.where(followed, shown, carry.last),
                carry.total + latest[:, None] * shown,
            )
        recency = jnp.maximum(latest, _FADING * carry.recency)
        return Record(latest, carry.taken + latest, recency, last, total)

    def read(self, carry: Record) -> Float[Array, "A F"]:
        """A row for each action, whose first entry says whether it was the last."""
        tried = carry.taken.clip(max=1), jnp.log1p(carry.taken) / 2
        columns = [jnp.stack([carry.latest, *tried, carry.recency], axis=1), carry.last]
        if self._board:
            columns.append(carry.total)
        elif not grid_shape(self.actions):
            columns.append(carry.total / (carry.taken[:, None] + 1))
        return jnp.concatenate([*columns, *self._neighbours(carry.last)], axis=1)

    @property
    def _board(self) -> bool:
        return cell_size(self.observations, self.actions) > 0

    def _shown(self, observation: Any) -> Float[Array, "#A O"]:
        # Records are not standardised, so large readings are put on a log scale.
        seen = self.observations.encode(observation)
        seen = jnp.where(
            jnp.abs(seen) > 1, jnp.sign(seen) * (1 + jnp.log(jnp.abs(seen).clip(1))), seen
        )
        if self._board:
            return seen.reshape(self.actions.count, -1)
        return seen[None, : len(seen) * (len(seen) <= _MOST_OBSERVED)]

    def _neighbours(self, rows: Float[Array, "A O"]) -> list[Float[Array, "A O"]]:
        """On a grid: sums over a cell's sides and its corners, and lines of two that lead to it."""
        if not (shape := grid_shape(self.actions)):
            return []
        grid = jnp.pad(rows.reshape(*shape, rows.shape[1]), ((2, 2), (2, 2), (0, 0)))

        def at(down: int, right: int) -> Float[Array, "A O"]:
            return grid[2 + down :, 2 + right :][: shape[0], : shape[1]].reshape(rows.shape)

        sums = [sum(at(*move) for move in moves) for moves in (_SIDES, _CORNERS)]
        if rows.shape[1] <= _MOST_FOR_LINES:
            sums.append(sum(at(down, right) * at(2 * down, 2 * right) for down, right in _SIDES))
        return sums  # type: ignore[return-value]

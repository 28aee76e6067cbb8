"""A run's history: a row for each round or, in a long run, for each span of rounds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxpoac.learn.counters import no_steps
from jaxpoac.learn.results import RoundInfo

_MOST_UNTHINNED, _THINNED_ROWS = 100_000, 10_000
"""Past the first number of learning rounds, they share at most the second number of rows."""


class HistoryRows(NamedTuple):
    """The learning rounds, and then the others, are divided into spans of `stride`."""

    learning_rounds: int
    rounds: int

    @classmethod
    def of(cls, budget: Any) -> "HistoryRows":
        return cls(budget.learning_rounds, budget.rounds)

    @property
    def stride(self) -> int:
        rounds = self.learning_rounds
        return 1 if rounds <= _MOST_UNTHINNED else -(-rounds // _THINNED_ROWS)

    @property
    def learning(self) -> int:
        """How many rows the learning rounds have."""
        return -(-self.learning_rounds // self.stride)

    @property
    def total(self) -> int:
        return self.row_of(self.rounds - 1) + 1

    def row_of(self, round: Any) -> Any:
        """For a Python number or a traced one."""
        if self.stride == 1:
            return round
        padding = -self.learning_rounds % self.stride
        return (round + padding * (round >= self.learning_rounds)) // self.stride

    def complete(self, played: int) -> int:
        """How many rows will not change again, once so many rounds have been played."""
        return self.total if played >= self.rounds else self.row_of(played)

    def blank(
        self, diagnostics: tuple[str, ...], info_names: tuple[str, ...], wide: bool
    ) -> RoundInfo:
        """For a search with `diagnostics`, the episodes' lengths are recorded too."""
        absent = jnp.full(self.total, jnp.nan, jnp.float32)
        more: Any = dict.fromkeys((*diagnostics, "episode_length") if diagnostics else (), absent)
        more["info"] = dict.fromkeys(info_names, absent) if diagnostics and info_names else None
        more["round"] = jnp.zeros(self.total, jnp.int32) if self.stride > 1 else None
        return RoundInfo(no_steps((self.total,), wide), absent, absent, absent, absent, **more)

    def recorded(self, history: RoundInfo, round: Int[Array, ""], info: RoundInfo) -> RoundInfo:
        """A span's row keeps the latest of each figure. Past the last round, nothing is written."""
        row = jnp.where(round < self.rounds, self.row_of(round), self.total)

        def written(rows: Array, figure: Array) -> Array:
            if self.stride > 1:
                figure = jnp.where(jnp.isnan(figure), rows[row], figure)
            return rows.at[row].set(figure, mode="drop")

        return jax.tree.map(written, history, info)

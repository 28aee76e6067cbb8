"""Battleship (Silver and Veness) for one player, where ships may touch."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.env import EndingEnv, Outcome
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.products import MASK_FIELD
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.sampling import uniforms
from jaxpoac.envs.base.declared import DeclaredEnv
from jaxpoac.envs.users.functions import checked_declaration


class Board(NamedTuple):
    ships: Int[Array, " n"]
    """For each row, a bit for each column."""
    untried: Bool[Array, " n*n"]
    afloat: Int[Array, ""]
    """How many cells of ships have not been hit."""


@pytree_dataclass
class Battleship(DeclaredEnv, EndingEnv):
    """An observation holds `hit`, which is 1 if the last shot hit, and the `action_mask`."""

    size: int = static()
    lengths: tuple[int, ...] = static()

    def reset(self, key: PRNGKeyArray) -> tuple[Board, Any]:
        return self._begin(jax.random.uniform(key, (len(self.lengths), 2), jnp.float32))

    def reset_batch(self, key: PRNGKeyArray, episodes: int) -> tuple[Board, Any]:
        return jax.vmap(self._begin)(uniforms(key, (episodes, len(self.lengths), 2)))

    def play(self, key: PRNGKeyArray, state: Board, action: Array) -> tuple[Board, Outcome]:
        row, column = jnp.divmod(action, self.size)
        hit = (state.ships[row] >> column & 1 == 1) & state.untried[action]
        untried = state.untried & (jnp.arange(self.size**2, dtype=jnp.int32) != action)
        board = Board(state.ships, untried, state.afloat - hit.astype(jnp.int32))
        won = board.afloat == 0
        reward = jnp.where(won, jnp.float32(self.size**2), -1)
        return board, Outcome(_observe(board, hit), reward, won, jnp.bool_(False))

    def _begin(self, draws: Float[Array, "ships 2"]) -> tuple[Board, dict[str, Any]]:
        ships = jnp.zeros(self.size, jnp.int32)
        for length, (coin, uniform) in zip(self.lengths, draws, strict=True):
            ships |= _place(ships, length, coin < 0.5, uniform)
        board = Board(ships, jnp.ones(self.size**2, bool), jnp.int32(sum(self.lengths)))
        return board, _observe(board, jnp.bool_(False))


def _observe(board: Board, hit: Bool[Array, ""]) -> dict[str, Any]:
    return {MASK_FIELD: board.untried, "hit": hit.astype(jnp.float32)[None]}


def _place(
    taken: Int[Array, " n"], length: int, across: Bool[Array, ""], uniform: Float[Array, ""]
) -> Int[Array, " n"]:
    """A ship lying `across` or down, uniform among the places where it fits."""
    size = len(taken)
    free, line = ~taken & (1 << size) - 1, jnp.arange(size, dtype=jnp.int32)
    below = jnp.pad(free, (0, length))
    starts = jnp.where(
        across,
        functools.reduce(operator.and_, (free >> shift for shift in range(length))),
        functools.reduce(operator.and_, (below[shift : shift + size] for shift in range(length))),
    )
    by_row = jax.lax.population_count(starts)
    totals = jnp.cumsum(by_row, dtype=jnp.int32)
    skipped = (uniform * totals[-1].astype(jnp.float32)).astype(jnp.int32)
    row = (totals <= skipped).sum(dtype=jnp.int32)
    skipped -= totals[row] - by_row[row]
    up_to = jax.lax.population_count(starts[row] & (2 << line) - 1)
    column = (up_to <= skipped).sum(dtype=jnp.int32)
    height, bits = jnp.where(across, 1, length), jnp.where(across, (1 << length) - 1, 1)
    return jnp.where((line >= row) & (line < row + height), bits << column, 0)


def battleship(
    size: int = 10, ships: int | None = None, horizon: int | None = None, discount: float = 1.0
) -> Battleship:
    """Sink hidden ships, shooting each cell at most once: -1 a shot, but `size`² for the last."""
    size = check_count("size", size, 2, 30)
    ships = min(size // 2, 4) if ships is None else check_count("ships", ships, 1, size - 1)
    lengths = tuple(range(ships + 1, 1, -1))
    # Each cell that is taken spoils at most one of a row's disjoint places.
    if any(size * (size // length) <= sum(lengths[:i]) for i, length in enumerate(lengths)):
        raise InputError(f"{ships} ships may not fit on a board of size {size}. Lower ships.")
    cells = size**2
    observations = {MASK_FIELD: (cells,), "hit": (1,)}
    steps = cells if horizon is None else horizon
    return Battleship(*checked_declaration(discount, steps, cells, observations), size, lengths)

"""The solver's compiled work: for many beliefs at once, the best of their block's many vectors."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.errors import memory_limit
from jaxpoac.core.ragged import ranks_of
from jaxpoac.exact.discounted.blocks import Points

_PAGE, _MOST_PAGES = 128, 128
_CALL_ENTRIES, _STORED_AT_ONCE = 2**18, 256
_HUGE = 1e30

Score = Callable[[Float[Array, "T K"], Float[Array, "K L"]], Float[Array, "T L"]]


def inner_products(beliefs: Float[Array, "T K"], vectors: Float[Array, "K L"]) -> Array:
    return matmul(beliefs, vectors)


def sawtooth(beliefs: Float[Array, "T K"], teeth: Float[Array, "K L"]) -> Array:
    """A tooth is a point's gain over the corners, divided by its belief, which may be 0."""
    ratios = jnp.where(teeth[None] < _HUGE, beliefs[:, :, None] * teeth[None], _HUGE)
    return ratios.min(axis=1)


class Shelves:
    """Vectors on the device, in pages by block. Shapes are fixed, so growth compiles nothing.

    They only ever choose. No bound is computed from their numbers, which may be float32.
    """

    def __init__(self, shape: tuple[int, ...], score: Score, dtype: Any = np.float32) -> None:
        blocks, width = shape
        fitting = int(memory_limit() / 16) // (blocks * width * np.dtype(dtype).itemsize)
        self.page = int(min(_PAGE, max(fitting, 8)))
        pages = min(max(fitting // self.page, 1), _MOST_PAGES)
        self.room, self.dtype, self._score = pages * self.page, dtype, score
        self.labels, self.counts = np.zeros((blocks, self.room), int), np.zeros(blocks, int)
        self._tile = 256 if blocks <= 4 else 32
        self._tiles = max(_CALL_ENTRIES // (self._tile * width), 1)
        with jax.enable_x64():
            self._pages = jax.device_put(np.zeros((blocks, pages, width, self.page), dtype))

    def clear(self) -> None:
        self.counts[:] = 0

    def add(self, vectors: Points, labels: Int[np.ndarray, " N"]) -> None:
        """Those for which their block has no room are left out."""
        place = self.counts[vectors.block] + ranks_of(vectors.block)
        fits = np.flatnonzero(place < self.room)
        self.labels[vectors.block[fits], place[fits]] = labels[fits]
        self.counts += np.bincount(vectors.block[fits], minlength=len(self.counts))
        for first in range(0, len(fits), _STORED_AT_ONCE):
            part = np.resize(fits[first : first + _STORED_AT_ONCE], _STORED_AT_ONCE)
            rows = vectors.rows[part].clip(-_HUGE, _HUGE).astype(self.dtype)
            with jax.enable_x64():
                self._pages = _store(self._pages, vectors.block[part], place[part], rows)

    def best(self, beliefs: Points) -> Int[np.ndarray, " N"]:
        """The label of each belief's best vector. Beliefs need not sum to one."""
        tile, width = self._tile, beliefs.rows.shape[1]
        tiles = -(-np.bincount(beliefs.block, minlength=len(self.counts)) // tile)
        place = (tiles.cumsum() - tiles)[beliefs.block] * tile + ranks_of(beliefs.block)
        total = int(tiles.sum())
        padded = -(-total // self._tiles) * self._tiles
        owners, rows = np.zeros(padded, int), np.zeros((padded * tile, width), self.dtype)
        owners[:total], rows[place] = np.repeat(np.arange(len(tiles)), tiles), beliefs.rows
        calls = zip(
            rows.reshape(-1, self._tiles, tile, width),
            owners.reshape(-1, self._tiles),
            np.minimum(total - np.arange(0, total, self._tiles), self._tiles),
            strict=True,
        )
        with jax.enable_x64(), jax.default_matmul_precision("highest"):
            found = [_best(self._score, self._pages, self.counts.copy(), *call) for call in calls]
        return self.labels[beliefs.block, np.concatenate(found, axis=None)[place]]


@functools.partial(jax.jit, donate_argnums=0)
def _store(pages: Array, block: Array, place: Array, rows: Float[Array, "N K"]) -> Array:
    return pages.at[block, place // pages.shape[-1], :, place % pages.shape[-1]].set(rows)


@functools.partial(jax.jit, static_argnums=0)
def _best(
    score: Score,
    pages: Float[Array, "X P K L"],
    counts: Int[Array, " X"],
    tiles: Float[Array, "R T K"],
    owners: Int[Array, " R"],
    used: Int[Array, ""],
) -> Int[Array, "R T"]:
    length = pages.shape[-1]
    lanes = jnp.arange(length, dtype=jnp.int32)[None]

    def on_tile(tile: Array, found: Array) -> Array:
        beliefs, block = tiles[tile], owners[tile]

        # A running maximum in each lane is far quicker on a CPU than an argmax for each page.
        def on_page(page: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            scores, places = score(beliefs, pages[block, page]), lanes + jnp.int32(page * length)
            better = (scores > best[0]) & (places < counts[block].astype(jnp.int32))
            return jnp.where(better, scores, best[0]), jnp.where(better, places, best[1])

        shape = len(beliefs), length
        blank = jnp.full(shape, -jnp.inf, tiles.dtype), jnp.zeros(shape, jnp.int32)
        scores, places = jax.lax.fori_loop(0, -(-counts[block] // length), on_page, blank)
        winners = scores == scores.max(axis=1, keepdims=True)
        return found.at[tile].set(jnp.where(winners, places, 0).max(axis=1))

    return jax.lax.fori_loop(0, used, on_tile, jnp.zeros(tiles.shape[:2], jnp.int32))

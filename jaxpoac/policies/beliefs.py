"""Policies that take the action of whichever vector is worth most at the belief."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.memory.beliefs import Belief, Beliefs
from jaxpoac.policies.base import DeterministicPolicy

_CHUNK, _LEAST_GROUP = 256, 32
"""How many vectors meet a group of episodes at a time, and the size of the smallest group."""
_PER_SCORE = 64
"""Comparing a score takes about as long as this many multiplications in a product."""


@pytree_dataclass
class BeliefPolicy(DeterministicPolicy):
    """Vector n is `ceiling[blocks[n]] + shortfalls[n]` in its block's states, else `floor`.

    Acting needs only the shortfalls, which keep more of their digits in float32.
    """

    memory: Beliefs
    blocks: Int[Array, " N"]
    """In order, with each block at least once."""
    actions: Int[Array, " N"]
    shortfalls: Float[Array, "N K"]
    ceiling: Float[Array, "X K"]
    floor: Float[Array, ""]
    start_vector: Float[Array, " S"]
    """Over the true states, where one state of the memory stands for the whole start."""

    @property
    def work(self) -> int:
        """Roughly the multiplications that one step of one episode is worth."""
        count, width = self.shortfalls.shape
        own = min(int(np.bincount(np.asarray(self.blocks)).max()) + _CHUNK, count)
        # A group of episodes also meets the vectors of each other's blocks.
        return own * (width + _PER_SCORE) + count * width // 8 + 64 * self.memory.most_entries

    @jax.jit
    def act(
        self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: Belief
    ) -> Int[Array, "*batch"]:
        """It is deterministic and stationary, so `key` and `step` are not read."""
        block = carry.block.ravel()
        chances = carry.chances.reshape(len(block), -1)
        if len(self.blocks) <= _CHUNK:
            return self._best(0, block, chances)[1].reshape(carry.block.shape)
        # Sorted by block, a few episodes at a time meet only the vectors of their own blocks.
        size = min(max(len(block) // len(self.ceiling), _LEAST_GROUP), len(block))
        order = jnp.pad(jnp.argsort(block), (0, -len(block) % size), "edge").reshape(-1, size)
        actions = jax.lax.map(lambda group: self._search(*group), (block[order], chances[order]))
        return jnp.zeros(len(block), jnp.int32).at[order].set(actions).reshape(carry.block.shape)

    def _search(self, block: Int[Array, " G"], chances: Float[Array, "G K"]) -> Int[Array, " G"]:
        """Through the chunks of vectors that any of these blocks has."""
        first, stop = (
            jnp.int32(jnp.searchsorted(self.blocks, block, side)) for side in ("left", "right")
        )

        def visit(now: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            start, top, action = now
            score, own = self._best(start, block, chances)
            later = start + _CHUNK
            following = first.clip(later).min(where=stop > later, initial=len(self.blocks))
            return following, jnp.maximum(score, top), jnp.where(score > top, own, action)

        blank = jnp.full(len(block), -jnp.inf, jnp.float32), jnp.zeros(len(block), jnp.int32)
        return jax.lax.while_loop(lambda now: now[0] < stop.max(), visit, (first.min(), *blank))[2]

    def _best(
        self, start: Int[ArrayLike, ""], block: Int[Array, " G"], chances: Float[Array, "G K"]
    ) -> tuple[Float[Array, " G"], Int[Array, " G"]]:
        """The top score and its action, among a chunk of vectors from `start` on."""
        blocks, actions, rows = (
            jax.lax.dynamic_slice_in_dim(leaf, start, min(_CHUNK, len(leaf)))
            for leaf in (self.blocks, self.actions, self.shortfalls)
        )
        scores = matmul(jnp.float32(rows.clip(min=-1e30)), chances.T)
        scores = jnp.where(blocks[:, None] == block[None], scores, -jnp.inf)
        top = scores.max(axis=0)
        return top, jnp.where(scores == top[None], jnp.int32(actions)[:, None], 0).max(axis=0)

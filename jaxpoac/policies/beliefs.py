"""Policies that take the action of whichever vector is worth most at the belief."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.memory.beliefs import Belief, Beliefs

_CHUNK = 256


@pytree_dataclass
class BeliefPolicy:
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
        """Roughly the multiplications in one step of one episode."""
        return self.shortfalls.size + 64 * self.memory.most_entries

    @jax.jit
    def act(
        self, key: PRNGKeyArray, step: Int[ArrayLike, ""], carry: Belief
    ) -> Int[Array, "*batch"]:
        """It is deterministic and stationary, so `key` and `step` are not read."""
        block, size = carry.block.reshape(-1, 1), min(_CHUNK, len(self.blocks))
        chances = carry.chances.reshape(len(block), -1)

        def visit(chunk: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            blocks, actions, rows = (
                jax.lax.dynamic_slice_in_dim(leaf, chunk * size, size)
                for leaf in (self.blocks, self.actions, self.shortfalls)
            )

            def compare() -> tuple[Array, Array]:
                scores = matmul(chances, jnp.float32(rows.clip(min=-1e30)).T)
                scores = jnp.where(block == blocks[None], scores, -jnp.inf)
                top = scores.max(axis=1)
                action = jnp.where(scores == top[:, None], jnp.int32(actions)[None], 0).max(axis=1)
                return jnp.maximum(top, best[0]), jnp.where(top > best[0], action, best[1])

            wanted = ((blocks[0] <= block) & (block <= blocks[-1])).any()
            return jax.lax.cond(wanted, compare, lambda: best)

        blank = jnp.full(len(block), -jnp.inf, jnp.float32), jnp.zeros(len(block), jnp.int32)
        chunks = -(-len(self.blocks) // size)
        return jax.lax.fori_loop(0, chunks, visit, blank)[1].reshape(carry.block.shape)

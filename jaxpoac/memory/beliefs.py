"""A memory that is the law of the hidden state, given the past and a model of its own."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import over_batch, pytree_dataclass, select, static

_PRODUCTS_PER_ENTRY = 64
"""A matrix product does this many multiplications while a scatter does one."""


class Belief(NamedTuple):
    block: Int[Array, "*batch"]
    chances: Float[Array, "*batch K"]
    """Of the states `memory.states[block]`."""


@pytree_dataclass
class Beliefs:
    """It takes one episode or a batch. What its model rules out leaves the belief as it was.

    Block `x` and action `a` have the branches from `first_branch[x*A + a]` on, one for each
    observation. A branch applies the entries of its move, and then its emission.
    """

    states: Int[Array, "X K"]
    """-1 is padding, and `state_count` stands for the start as a whole."""
    first_observations: Int[Array, " R"]
    first_blocks: Int[Array, " R"]
    first_chances: Float[Array, "R K"]
    first_branch: Int[Array, " X*A+1"]
    observation: Int[Array, " B"]
    move: Int[Array, " B"]
    target: Int[Array, " B"]
    emission: Float[Array, "B K"]
    first_entry: Int[Array, " U+1"]
    source: Int[Array, " E"]
    arrival: Int[Array, " E"]
    chance: Float[Array, " E"]
    state_count: int = static()
    actions: int = static()
    observations: int = static()
    visible: int = static()
    most_branches: int = static()
    most_entries: int = static()

    @jax.jit
    def first(self, observation: Int[ArrayLike, "*batch"]) -> Belief:
        def one(observation: Array) -> Belief:
            root = (self.first_observations == observation).argmax()
            return Belief(self.first_blocks[root], jnp.float32(self.first_chances[root]))

        return over_batch(one, jnp.shape(observation))(jnp.asarray(observation, jnp.int32))

    @jax.jit
    def advance(
        self, carry: Belief, action: Int[ArrayLike, "*batch"], observation: Int[ArrayLike, "*batch"]
    ) -> Belief:
        steps = (jnp.asarray(step, jnp.int32) for step in (action, observation))
        return over_batch(self._advance, jnp.shape(observation))(carry, *steps)

    def _advance(self, carry: Belief, action: Array, observation: Array) -> Belief:
        branches = _span(self.first_branch, carry.block * self.actions + action, self.most_branches)
        matches = self.observation[branches] == observation
        branch = branches[matches.argmax()]
        emission = jnp.float32(self.emission[branch])
        joint = self._moved(self.move[branch], carry.chances) * emission
        # Float32 can lose a tiny chance that then comes true.
        joint = jnp.where(joint.sum() > 1e-30, joint, emission)
        return select(matches.any(), Belief(self.target[branch], joint / joint.sum()), carry)

    def _moved(self, move: Array, chances: Float[Array, " K"]) -> Float[Array, " K"]:
        moves, width, chance = len(self.first_entry) - 1, len(chances), jnp.float32(self.chance)
        if moves * width**2 <= _PRODUCTS_PER_ENTRY * self.most_entries:
            owner = jnp.repeat(
                jnp.arange(moves), jnp.diff(self.first_entry), total_repeat_length=len(chance)
            )
            table = jnp.zeros((width, moves * width), jnp.float32)
            table = table.at[self.source, owner * width + self.arrival].set(chance)
            return matmul(chances, table).reshape(moves, width)[move]
        entries = _span(self.first_entry, move, self.most_entries)
        own = jnp.arange(self.most_entries) < self.first_entry[move + 1] - self.first_entry[move]
        flows = jnp.where(own, chance[entries] * chances[self.source[entries]], 0)
        return jax.ops.segment_sum(flows, self.arrival[entries], width)


def _span(starts: Int[Array, " L+1"], index: Array, most: int) -> Int[Array, " most"]:
    """The places of one list's members, with the last repeated."""
    return jnp.minimum(starts[index] + jnp.arange(most, dtype=starts.dtype), starts[index + 1] - 1)

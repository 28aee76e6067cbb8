"""Bonuses: rewards for reaching what is new."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.linalg import inverse_root
from jaxpoac.core.projections import gaussian_planes

_FEATURES = 64
_LARGEST = 1e12
"""Sums of squares of observations up to this size stay within float32."""


class BonusBatch(NamedTuple):
    """A round's steps. Where one ends its episode, its bonus is not used."""

    observation: Any
    """`[L,N,...]`"""
    action: Any
    reward: Float[Array, "L N"]
    next_observation: Any
    ends: Bool[Array, "L N"]
    time: Int[Array, "L N"]
    """The step of its episode."""
    next_memory: Float[Array, "L N D"]
    """The fixed memory's vector, which begins with the encoded observation."""
    next_inputs: Float[Array, "L N D"]
    """The same, standardised."""


class Bonus(Protocol):
    def init(self, key: PRNGKeyArray) -> Any: ...

    def update(
        self, state: Any, key: PRNGKeyArray, batch: BonusBatch
    ) -> tuple[Any, Float[Array, "L N"]]:
        """The next state, and a reward for each step. Only the rewards' ratios matter."""


def squared(seen: Float[Array, "..."]) -> Float[Array, "..."]:
    return seen.clip(-_LARGEST, _LARGEST) ** 2


class Ellipse(NamedTuple):
    gram: Float[Array, "F F"]
    visits: Float[Array, " O"]


@dataclasses.dataclass(frozen=True)
class EllipticalBonus:
    """`sqrt(φᵀ Λ⁻¹ φ)` with `Λ = I + Σ φφᵀ` (Abbasi-Yadkori et al., 2011).

    φ joins random features of the memory with the observation, whose block of Λ is kept diagonal.
    """

    observed: int
    """The length of an encoded observation."""

    def init(self, key: PRNGKeyArray) -> Ellipse:
        gram = jnp.zeros((_FEATURES + 1,) * 2, jnp.float32)
        return Ellipse(gram, jnp.zeros(self.observed, jnp.float32))

    def update(
        self, state: Ellipse, key: PRNGKeyArray, batch: BonusBatch
    ) -> tuple[Ellipse, Float[Array, "L N"]]:
        inputs = batch.next_inputs.reshape(batch.reward.size, -1)
        planes = gaussian_planes(inputs.shape[1], _FEATURES, inputs.shape[1] * _FEATURES)
        features = matmul(inputs, planes).clip(0)
        features = jnp.pad(features, ((0, 0), (0, 1)), constant_values=1)
        seen = batch.next_memory[..., : self.observed].reshape(len(inputs), -1)
        squares = squared(seen)
        gram, visits = state.gram + matmul(features.T, features), state.visits + squares.sum(axis=0)
        leverage = (matmul(features, inverse_root(gram[None], 1.0)[0]) ** 2).sum(axis=1)
        leverage += matmul(squares, jnp.where(visits > 0, 1 / visits, 0))
        return Ellipse(gram, visits), jnp.sqrt(leverage).reshape(batch.reward.shape)

"""Bonuses: rewards for reaching what is new."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.arithmetic import matmul
from jaxpoac.learn.neural.value import inverse_root

_FEATURES, _STEP_FEATURES = 64, 8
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
        planes = np.random.RandomState(0).normal(size=(inputs.shape[1], _FEATURES))
        features = matmul(inputs, np.float32(planes / planes.size**0.5)).clip(0)
        features = jnp.pad(features, ((0, 0), (0, 1)), constant_values=1)
        seen = batch.next_memory[..., : self.observed].reshape(len(inputs), -1)
        squares = seen.clip(-_LARGEST, _LARGEST) ** 2
        gram, visits = state.gram + matmul(features.T, features), state.visits + squares.sum(axis=0)
        leverage = (matmul(features, inverse_root(gram[None], 1.0)[0]) ** 2).sum(axis=1)
        leverage += matmul(squares, jnp.where(visits > 0, 1 / visits, 0))
        return Ellipse(gram, visits), jnp.sqrt(leverage).reshape(batch.reward.shape)


@dataclasses.dataclass(frozen=True)
class StepBonus:
    """PROVABLE's bonus, `φᵀ Λₕ⁻¹ φ`, with an ellipse for each step h over what is observed there.

    It reads no memory, in which noise makes every episode look new. φ is the next observation,
    projected to at most 8 numbers, and a 1.
    """

    observed: int
    steps: int

    def init(self, key: PRNGKeyArray) -> Float[Array, "H F F"]:
        size = min(self.observed, _STEP_FEATURES) + 1
        return jnp.zeros((self.steps, size, size), jnp.float32)

    def update(
        self, grams: Float[Array, "H F F"], key: PRNGKeyArray, batch: BonusBatch
    ) -> tuple[Float[Array, "H F F"], Float[Array, "L N"]]:
        features = batch.next_inputs[..., : self.observed].reshape(batch.reward.size, -1)
        if self.observed > _STEP_FEATURES:
            planes = np.random.RandomState(1).normal(size=(self.observed, _STEP_FEATURES))
            features = matmul(features, np.float32(planes / self.observed**0.5))
        features = jnp.pad(features, ((0, 0), (0, 1)), constant_values=1)
        squares = (features[:, :, None] * features[:, None]).reshape(len(features), -1)
        step = jax.nn.one_hot(batch.time.ravel(), self.steps, dtype=jnp.float32)
        step = jnp.where(batch.ends.reshape(-1, 1), 0, step)
        grams += matmul(step.T, squares).reshape(grams.shape)
        roots = inverse_root(grams, 1.0)
        inverses = matmul(roots, roots.mT).reshape(self.steps, -1)
        return grams, (matmul(step, inverses) * squares).sum(axis=1).reshape(batch.reward.shape)

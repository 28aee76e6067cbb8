"""Finitely many hidden states, each seen as its own vector plus Gaussian noise.

The mean of any features of the observation is then linear in the one-hot state: a conditional
mean embedding, as in Section 4.4 of the paper.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import as_float32, pytree_dataclass, static
from jaxpoac.core.sampling import draw, thresholds

StepAndState = tuple[Int[Array, "*batch"], Int[Array, "*batch"]]


@pytree_dataclass
class Embedded(Env):
    transition: Float[ArrayLike, "H S A S"]
    reward: Float[ArrayLike, "H S A"]
    start: Float[ArrayLike, " S"]
    means: Float[ArrayLike, "S D"]
    noise: Float[ArrayLike, ""]
    horizon: int = static()

    discount = 1.0

    @property
    def actions(self) -> int:
        return np.shape(self.reward)[-1]

    @property
    def observations(self) -> tuple[int]:
        return (np.shape(self.means)[-1],)

    def simulator(self) -> "Embedded":
        return as_float32(self)

    def reset(self, key: PRNGKeyArray) -> tuple[StepAndState, Float[Array, " D"]]:
        zero = jnp.int32(0)
        state, observation = self._arrive(key, self.start, zero)
        return (zero, state), observation

    def step(
        self, key: PRNGKeyArray, state: StepAndState, action: Int[Array, "*batch"]
    ) -> tuple[StepAndState, Float[Array, "*batch D"], Float[Array, "*batch"]]:
        step, hidden = state
        row = jnp.minimum(step, self.horizon - 1) * np.shape(self.start)[-1] + hidden
        row = row * self.actions + jnp.asarray(action, jnp.int32)
        hidden, observation = self._arrive(key, self.transition, row)
        return (step + 1, hidden), observation, jnp.asarray(self.reward, jnp.float32).ravel()[row]

    def step_batch(
        self, key: PRNGKeyArray, states: StepAndState, actions: Int[Array, " N"]
    ) -> tuple[StepAndState, Float[Array, "N D"], Float[Array, " N"]]:
        return self.step(key, states, actions)

    def _arrive(
        self, key: PRNGKeyArray, probs: Float[ArrayLike, "*rows S"], row: Int[Array, "*batch"]
    ) -> tuple[Int[Array, "*batch"], Float[Array, "*batch D"]]:
        state_key, noise_key = jax.random.split(key)
        hidden = draw(thresholds(probs), row, jax.random.uniform(state_key, row.shape, jnp.float32))
        mean = jnp.asarray(self.means, jnp.float32)[hidden]
        noise = jax.random.normal(noise_key, mean.shape, jnp.float32)
        return hidden, mean + jnp.asarray(self.noise, jnp.float32) * noise

"""Mazes whose moves and observations are certain, and whose episodes end."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.core.env import EndingEnv, Outcome
from jaxpoac.core.errors import check_fits
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.models.dynamics import Names
from jaxpoac.models.tabular import Tabular, make_tabular


@pytree_dataclass
class Maze(EndingEnv):
    """Reaching the last state ends the episode. That state keeps to itself and pays nothing."""

    arrival: Int[np.ndarray, "S A"]
    reward: Float[np.ndarray, "S A"]
    seen: Int[np.ndarray, " S"]
    starts: Int[np.ndarray, " K"]
    """Equally likely."""
    discount: float
    horizon: int = static()
    names: Names = static()

    @property
    def actions(self) -> int:
        return self.arrival.shape[-1]

    @property
    def observations(self) -> int:
        return len(self.names.observations or ())

    def reset(self, key: PRNGKeyArray) -> tuple[Int[Array, ""], Int[Array, ""]]:
        state = jax.random.choice(key, jnp.asarray(self.starts, jnp.int32))
        return state, jnp.asarray(self.seen, jnp.int32)[state]

    def play(
        self, key: PRNGKeyArray, state: Int[Array, ""], action: Int[Array, ""]
    ) -> tuple[Int[Array, ""], Outcome]:
        later = jnp.asarray(self.arrival, jnp.int32)[state, action]
        seen = jnp.asarray(self.seen, jnp.int32)[later]
        reward = jnp.asarray(self.reward, jnp.float32)[state, action]
        return later, Outcome(seen, reward, later == len(self.seen) - 1, jnp.bool_(False))

    def tabular(self) -> Tabular:
        """A model with the same values, whose episodes all last until the horizon."""
        states = len(self.seen)
        check_fits("This maze's tables", 8 * self.actions * states**2, "Lower its length.")
        return make_tabular(
            transition=np.eye(states)[self.arrival],
            emission=np.eye(self.observations)[self.seen],
            reward=self.reward,
            start=np.bincount(self.starts, minlength=states) / len(self.starts),
            discount=self.discount,
            horizon=self.horizon,
            names=self.names,
        )

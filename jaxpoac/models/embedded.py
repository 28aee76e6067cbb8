"""Finitely many hidden states, each seen as its own vector plus Gaussian noise.

The mean of any features of the observation is then linear in the one-hot state: a conditional
mean embedding, as in Section 4.4 of the paper.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.env import MAX_HORIZON, Env
from jaxpoac.core.errors import InputError, check_count, check_fits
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


def rich_lock(
    horizon: int = 10, noise: float = 0.3, actions: int = 4, dimensions: int = 8, seed: int = 0
) -> Embedded:
    """A lock with two alive states, each with its own secret action, seen as noisy vectors."""
    rng = _checked_generator(horizon, noise, actions, 3, dimensions, seed)
    first = rng.integers(actions, size=horizon)
    second = (first + rng.integers(1, actions, horizon)) % actions
    survives = np.zeros((horizon, 3, actions))
    survives[np.arange(horizon), 1, first] = survives[np.arange(horizon), 2, second] = 1
    transition = np.stack([1 - survives, survives / 2, survives / 2], axis=-1)
    reward = np.zeros_like(survives)
    reward[-1] = survives[-1]
    means = _orthonormal(rng, 3, dimensions)
    return Embedded(transition, reward, np.array([0, 0.5, 0.5]), means, noise, horizon)


def hse(horizon: int = 6, noise: float = 0.3, dimensions: int = 8, seed: int = 0) -> Embedded:
    """Six states seen as noisy vectors; the action that pays at once is not the one that climbs."""
    # A state is a level, low or high, and one of three contexts, which names the action to climb.
    actions, states = 3, 6
    rng = _checked_generator(horizon, noise, actions, states, dimensions, seed)
    climbs = np.eye(actions)[np.concatenate([rng.permutation(actions) for _ in range(2)])]
    reward = np.concatenate([0.2 * np.roll(climbs[:actions], 1, axis=1), climbs[actions:]])
    high = 0.05 + 0.85 * climbs[..., None]
    context = rng.dirichlet(np.full(actions, 8.0), (states, actions))
    transition = np.concatenate([(1 - high) * context, high * context], axis=-1)
    return Embedded(
        np.tile(transition, (horizon, 1, 1, 1)),
        np.tile(reward, (horizon, 1, 1)),
        np.repeat([1 / actions, 0], actions),
        _orthonormal(rng, states, dimensions),
        noise,
        horizon,
    )


def _checked_generator(
    horizon: int, noise: float, actions: int, states: int, dimensions: int, seed: int
) -> np.random.Generator:
    check_count("horizon", horizon, maximum=MAX_HORIZON)
    check_count("actions", actions, 2)
    check_count("dimensions", dimensions, states)
    if not 0 <= noise < math.inf:
        raise InputError(f"noise must be a number from 0 up, not {noise}.")
    size = 32 * states * (horizon * actions * states + dimensions)
    check_fits("This task", size, "Lower its horizon, actions or dimensions.")
    return np.random.default_rng(check_count("seed", seed, 0))


def _orthonormal(rng: np.random.Generator, count: int, size: int) -> Float[np.ndarray, "S D"]:
    basis, triangle = np.linalg.qr(rng.normal(size=(size, count)))
    # The factorisation's signs differ between LAPACK builds.
    return (basis * np.sign(np.diag(triangle))).T

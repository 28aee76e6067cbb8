"""Linear dynamics, quadratic costs and Gaussian noise, seen through a noisy linear sensor."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxpoac.core import linalg
from jaxpoac.core.checks import check_shape, finite_array
from jaxpoac.core.env import MAX_HORIZON, Env, SimulatedEnv
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import pytree_dataclass, static

LAYOUTS = {
    "A": "states states",
    "B": "states actions",
    "C": "observations states",
    "Q": "states states",
    "R": "actions actions",
    "state_noise": "states states",
    "observation_noise": "observations observations",
    "start_covariance": "states states",
}
_ROUNDING = 1e-6


@pytree_dataclass
class LQG(SimulatedEnv):
    """`s' = As + Ba + noise`, `o = Cs + noise`, `r = -(sᵀQs + aᵀRa)`. Build one with `make_lqg`.

    The noises are given by their covariances. The first state has mean zero.
    """

    A: Float[np.ndarray, "S S"]
    B: Float[np.ndarray, "S A"]
    C: Float[np.ndarray, "O S"]
    Q: Float[np.ndarray, "S S"]
    R: Float[np.ndarray, "A A"]
    state_noise: Float[np.ndarray, "S S"]
    observation_noise: Float[np.ndarray, "O O"]
    start_covariance: Float[np.ndarray, "S S"]
    discount: float = 1.0
    horizon: int | None = static(default=None)

    linear = True

    @property
    def states(self) -> int:
        return self.A.shape[-1]

    @property
    def actions(self) -> tuple[int]:
        return (self.B.shape[-1],)

    @property
    def observations(self) -> tuple[int]:
        return (self.C.shape[-2],)

    def simulator(self) -> "LQGSimulator":
        return _simulator(self)


def make_lqg(
    A: Float[ArrayLike, "S S"],
    B: Float[ArrayLike, "S A"],
    C: Float[ArrayLike, "O S"],
    Q: Float[ArrayLike, "S S"],
    R: Float[ArrayLike, "A A"],
    state_noise: Float[ArrayLike, "S S"],
    observation_noise: Float[ArrayLike, "O O"],
    start_covariance: Float[ArrayLike, "S S"] | None = None,
    *,
    discount: float = 1.0,
    horizon: int | None = None,
) -> LQG:
    """A checked float64 model. The start's covariance is `state_noise` unless it is given.

    One number stands for that multiple of the identity in the costs and covariances, and for a
    1×1 matrix in A, B and C.

    Args:
        A: The state moves to `A s + B a`, plus noise.
        B: See `A`.
        C: The observation is `C s`, plus noise.
        Q: The reward is `-(s Q s + a R a)`. Positive semidefinite.
        R: See `Q`. Positive definite.
        state_noise: A covariance.
        observation_noise: A covariance.
        start_covariance: Of the first state, whose mean is zero.
        discount: The weight of each step's reward against the last one's.
        horizon: The steps in an episode.

    Examples:
        >>> plant = jaxpoac.make_lqg(1.0, 1.0, 1.0, 1.0, 0.1, 0.1, 0.1, horizon=3)
        >>> round(exact.uniform_value(plant), 6)
        -0.6
    """
    start = state_noise if start_covariance is None else start_covariance
    given = (A, B, C, Q, R, state_noise, observation_noise, start)
    matrices: list[np.ndarray] = []
    sizes: dict[str, int] = {}
    for (field, layout), values in zip(LAYOUTS.items(), given, strict=True):
        matrix, symmetric = finite_array(field, values), field not in ("A", "B", "C")
        if matrix.ndim == 0:
            matrix = matrix * np.eye(sizes[layout.split()[0]] if symmetric else 1)
        sizes = check_shape(field, matrix, sizes, layout)
        matrices.append(_semidefinite(field, matrix) if symmetric else matrix)
    factor = finite_array("discount", discount)
    if factor.ndim or not 0 <= factor <= 1:
        raise InputError(f"discount must be one number from 0 to 1, not {discount}.")
    if horizon is not None:
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    return LQG(**dict(zip(LAYOUTS, matrices, strict=True)), discount=float(factor), horizon=horizon)


def _semidefinite(field: str, matrix: Float[np.ndarray, "N N"]) -> Float[np.ndarray, "N N"]:
    tolerance = _ROUNDING * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > tolerance:
        raise InputError(f"{field} must be symmetric, but it differs from its transpose.")
    matrix = (matrix + matrix.T) / 2
    lowest = np.linalg.eigvalsh(matrix)[0]
    # A free action would have no best size.
    if lowest <= 0 if field == "R" else lowest < -tolerance:
        wanted = "definite" if field == "R" else "semidefinite"
        raise InputError(f"{field} must be positive {wanted}, but has the eigenvalue {lowest:.3g}.")
    return matrix


@pytree_dataclass
class LQGSimulator(Env):
    """An LQG in float32, with square roots in place of its covariances."""

    roots: LQG
    discount: Float[Array, ""]
    horizon: int | None = static()

    linear = True

    @property
    def actions(self) -> tuple[int]:
        return self.roots.actions

    @property
    def observations(self) -> tuple[int]:
        return self.roots.observations

    def reset(self, key: PRNGKeyArray) -> tuple[Float[Array, " S"], Float[Array, " O"]]:
        return self._arrive(key, jnp.zeros(self.roots.states, jnp.float32), first=True)

    def reset_batch(
        self, key: PRNGKeyArray, episodes: int
    ) -> tuple[Float[Array, "N S"], Float[Array, "N O"]]:
        return self._arrive(key, jnp.zeros((episodes, self.roots.states), jnp.float32), first=True)

    def step(
        self, key: PRNGKeyArray, state: Float[Array, "*batch S"], action: Float[Array, "*batch A"]
    ) -> tuple[Float[Array, "*batch S"], Float[Array, "*batch O"], Float[Array, "*batch"]]:
        model, action = self.roots, jnp.asarray(action, jnp.float32)
        cost = (state * _apply(model.Q, state)).sum(-1) + (action * _apply(model.R, action)).sum(-1)
        mean = _apply(model.A, state) + _apply(model.B, action)
        return *self._arrive(key, mean, first=False), -cost

    step_batch = step  # type: ignore[assignment]

    def _arrive(
        self, key: PRNGKeyArray, mean: Float[Array, "*batch S"], first: bool
    ) -> tuple[Float[Array, "*batch S"], Float[Array, "*batch O"]]:
        model, states = self.roots, self.roots.states
        draws = jax.random.normal(key, (*mean.shape[:-1], sum(model.C.shape)), jnp.float32)
        spread = model.start_covariance if first else model.state_noise
        state = mean + _apply(spread, draws[..., :states])
        return state, _apply(model.C, state) + _apply(model.observation_noise, draws[..., states:])


def _apply(matrix: Float[ArrayLike, "M N"], vectors: Float[Array, "*batch N"]) -> Array:
    return jnp.einsum("mn,...n->...m", matrix, vectors, precision="highest")


@jax.jit
def _simulator(model: LQG) -> LQGSimulator:
    def root(covariance: Array) -> Array:
        variances, axes = linalg.eigh(covariance)
        return axes * jnp.sqrt(jnp.maximum(variances, 0))[None]

    model = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), model)
    noises = ("state_noise", "observation_noise", "start_covariance")
    roots = dataclasses.replace(model, **{name: root(getattr(model, name)) for name in noises})  # type: ignore[arg-type]
    return LQGSimulator(roots, jnp.asarray(model.discount), model.horizon)

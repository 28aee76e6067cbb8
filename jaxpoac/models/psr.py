"""Predictive state representations: dynamics given by linear operators, with no latent state."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.checks import ROW_SUM_TOLERANCE, check_shape, finite_array
from jaxpoac.core.env import MAX_HORIZON, SimulatedEnv
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import as_float32, pytree_dataclass, static
from jaxpoac.models.dynamics import DenseDynamics, DiscreteModel, in_float64

IMPOSSIBLE = 1e-11
"""Sums of signed terms miss zero by rounding, so smaller chances than this count as none."""
_CHECKED_STEPS = 64
_CHECKED_ENTRIES = 2**18
_FLOAT32_SLACK = 1e-3

PSRState = tuple[Float[Array, " D"], Int[Array, ""]]
"""The predictive state before the latest observation, and that observation."""


@pytree_dataclass
class PSR(DiscreteModel):
    """A linear PSR. Build one with `make_psr`, which checks the operators.

    In predictive state q, observation o has the chance `p = observe[o] @ q`. Action a then pays
    `reward[o, a] @ q / p` and leads to `operators[o, a] @ q / p`.
    """

    operators: Float[np.ndarray, "O A D D"]
    observe: Float[np.ndarray, "O D"]
    reward: Float[np.ndarray, "O A D"]
    start: Float[np.ndarray, " D"]
    discount: float = 1.0
    horizon: int | None = static(default=None)

    @property
    def actions(self) -> int:
        return self.operators.shape[-3]

    @property
    def observations(self) -> int:
        return self.operators.shape[-4]

    def dynamics(self) -> "SignedTables":
        return _signed_tables(in_float64(self))

    def simulator(self) -> "PSR":
        return as_float32(self)

    def reset(self, key: PRNGKeyArray) -> tuple[PSRState, Int[Array, ""]]:
        return self._observed(key, jnp.asarray(self.start, jnp.float32))

    def step(
        self, key: PRNGKeyArray, state: PSRState, action: Int[Array, ""]
    ) -> tuple[PSRState, Int[Array, ""], Float[Array, ""]]:
        model, (prediction, seen) = self.simulator(), state
        reward = (model.reward[seen, action] * prediction).sum()
        reward /= (model.observe[seen] * prediction).sum()
        moved = (model.operators[seen, action] * prediction[None]).sum(axis=1)
        # Dividing by the new total, not the old chance, keeps rounding errors from compounding.
        return *self._observed(key, moved / (model.observe.sum(axis=0) * moved).sum()), reward

    def _observed(
        self, key: PRNGKeyArray, prediction: Float[Array, " D"]
    ) -> tuple[PSRState, Int[Array, ""]]:
        chances = (jnp.asarray(self.observe, jnp.float32) * prediction[None]).sum(axis=1)
        cumulative = jnp.cumsum(jnp.maximum(chances, 0))
        point = jax.random.uniform(key, (), jnp.float32) * cumulative[-1]
        seen = (cumulative[:-1] <= point).sum(dtype=jnp.int32)
        # No check can visit every history. An invalid observation stops the run with a status.
        return (prediction, seen), jnp.where(chances.min() > -_FLOAT32_SLACK, seen, -1)


def make_psr(
    operators: Float[ArrayLike, "O A D D"],
    observe: Float[ArrayLike, "O D"],
    reward: Float[ArrayLike, "O A *D"],
    start: Float[ArrayLike, " D"],
    *,
    discount: float = 1.0,
    horizon: int | None = None,
) -> PSR:
    """A checked float64 PSR. `reward[O,A]` pays by observation and action, as in the paper.

    A PSR, or predictive state representation, has no hidden state and no file format. Operators
    that give a negative probability, or probabilities that do not sum to one, are refused with the
    history. That check covers up to 64 steps: every history while they are few, then a fixed
    sample. A fault that it missed stops a run with the status `invalid-observation`.

    Args:
        operators: After observation o, action a leads from state q to `operators[o, a] @ q / p`.
            Entries may be negative.
        observe: Observation o has the chance `p = observe[o] @ q`.
        reward: With a third axis, it pays `reward[o, a] @ q / p`.
        start: The first state.
        discount: The weight of each step's reward against the last one's.
        horizon: The steps in an episode.

    Examples:
        >>> spin = jaxpoac.load("psr")
        >>> env = jaxpoac.make_psr(spin.operators, spin.observe, spin.reward, spin.start, horizon=5)
        >>> round(exact.uniform_value(env), 6)
        2.5
    """
    operators, observe = finite_array("operators", operators), finite_array("observe", observe)
    reward, start = finite_array("reward", reward), finite_array("start", start)
    sizes = check_shape("operators", operators, {}, "O A D D")
    check_shape("observe", observe, sizes, "O D")
    check_shape("reward", reward, sizes, "O A", "O A D")
    check_shape("start", start, sizes, "D")
    factor = finite_array("discount", discount)
    if factor.ndim or not 0 <= factor <= 1:
        raise InputError(f"discount must be one number from 0 to 1, not {discount}.")
    if horizon is not None:
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    if reward.ndim == 2:
        reward = reward[..., None] * observe[:, None]
    model = PSR(operators, observe, reward, start, float(factor), horizon)
    _check_histories(model, min((horizon or _CHECKED_STEPS) + 1, _CHECKED_STEPS))
    return model


def _check_histories(model: PSR, steps: int) -> None:
    """Visit every history while they are few, and a fixed sample of them after that."""
    predictions, histories = model.start[None], np.zeros((1, 0, 2), int)
    rng, most = np.random.default_rng(0), max(_CHECKED_ENTRIES // model.start.size**2, 16)
    for _ in range(steps):
        chances = predictions @ model.observe.T
        errors = np.maximum(-chances.min(axis=1), np.abs(chances.sum(axis=1) - 1))
        if errors.max() > ROW_SUM_TOLERANCE:
            raise _not_probabilities(chances[errors.argmax()], histories[errors.argmax()])
        likely = np.repeat(chances[..., None] > ROW_SUM_TOLERANCE, model.actions, axis=2)
        branches = np.argwhere(likely)
        if len(branches) > most:
            branches = rng.choice(branches, most, replace=False)
        parent, seen, action = branches.T
        predictions = np.einsum("nij,nj->ni", model.operators[seen, action], predictions[parent])
        predictions /= chances[parent, seen, None]
        histories = np.concatenate([histories[parent], branches[:, None, 1:]], axis=1)


def _not_probabilities(
    chances: Float[np.ndarray, " O"], history: Int[np.ndarray, "steps 2"]
) -> InputError:
    pairs = ", ".join(f"({seen}, {action})" for seen, action in history)
    cause = f"operators, after the (observation, action) pairs {pairs}," if pairs else "start"
    if chances.min() < -ROW_SUM_TOLERANCE:
        return InputError(
            f"observe and {cause} give observation {chances.argmin()} the negative probability "
            f"{chances.min():.4g}."
        )
    return InputError(
        f"observe and {cause} give probabilities that sum to {chances.sum():.7g}, not 1."
    )


@pytree_dataclass
class SignedTables(DenseDynamics, SimulatedEnv):
    """A PSR in the shape of a POMDP whose "probabilities" may be negative.

    Whatever is linear in the belief, such as values and links, is exact on these tables.
    """

    signed = True

    def simulator(self) -> PSR:
        """No state can be drawn, so the whole signed belief is carried as a predictive state."""
        model = as_float32(self)
        emits = model.emission.T[:, None]
        operators = emits[:, :, None] * model.transition.transpose(1, 2, 0)[None]
        reward = emits * model.reward.T[None]
        return PSR(operators, model.emission.T, reward, model.start, model.discount, self.horizon)


def _signed_tables(model: PSR) -> SignedTables:
    """A state is an observation and a coordinate, in a basis that sums to its chance."""
    observations, actions, size, _ = model.operators.shape
    bases, inverses = np.zeros((2, observations, size, size))
    for seen, row in enumerate(model.observe):
        if np.abs(row).max() > IMPOSSIBLE:
            pivot = np.abs(row).argmax()
            bases[seen] = abs(row[pivot]) * np.eye(size)
            bases[seen, pivot] += row - abs(row[pivot])
            inverses[seen] = np.linalg.inv(bases[seen])
    states = observations * size
    transition = np.einsum("pjk,oakl,oli->oiapj", bases, model.operators, inverses, optimize=True)
    return SignedTables(
        transition.reshape(states, actions, states),
        np.eye(observations).repeat(size, axis=0),
        np.einsum("oal,oli->oia", model.reward, inverses).reshape(states, actions),
        (bases @ model.start).reshape(states),
        model.discount,
        model.horizon,
    )

"""POMDPs given by tables."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.checks import check_distributions, check_shape, checked_discount, traceable_array
from jaxpoac.core.env import MAX_HORIZON, Env, SimulatedEnv
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.sampling import draw, large_thresholds, thresholds, uniforms
from jaxpoac.models.dynamics import DenseDynamics, Names

_LARGE_ENTRIES = 2**24


class TabularState(NamedTuple):
    index: Int[Array, "*batch"]  # type: ignore[assignment]
    time: Int[Array, "*batch"]


@pytree_dataclass
class Tabular(DenseDynamics, SimulatedEnv):
    """A finite POMDP. Build one with `make_tabular`, which checks the tables.

    `transition` and `reward` may have a leading step axis; past its end the last step repeats.
    With `emission[S,O]` the start state emits the first observation. With `emission[A,S,O]`,
    indexed by the action taken and the state reached, the first observation shows only the
    `visible` part of the state.
    """

    names: Names = static(default=Names())
    visible: int = static(default=1)

    def simulator(self) -> "TabularSimulator":
        model, table = dataclasses.replace(self, names=Names()), self.transition
        if not isinstance(table, np.ndarray) or table.size < _LARGE_ENTRIES:
            return _simulator(model)
        # One state's rows stand in for the table, which is converted a piece at a time.
        stand_in = _simulator(dataclasses.replace(model, transition=table[..., :1, :, :]))
        with jax.ensure_compile_time_eval():
            transition = large_thresholds(table if table.ndim == 4 else table[None])
        return dataclasses.replace(stand_in, transition=transition)


def make_tabular(
    transition: Float[ArrayLike, "*H S A S"],
    emission: Float[ArrayLike, "*A S O"],
    reward: Float[ArrayLike, "*H S A"],
    start: Float[ArrayLike, " S"],
    *,
    discount: float = 1.0,
    horizon: int | None = None,
    names: Names | None = None,
) -> Tabular:
    """A checked float64 model. A time-varying one takes its horizon from its tables.

    Args:
        transition: The chance of each next state, given a state and an action.
        emission: The chance of each observation in each state. With a first axis of actions, it is
            by the action taken and the state reached, and the first observation is 0.
        reward: The reward of each state and action.
        start: The chance of each first state.
        discount: The weight of each step's reward against the last one's.
        horizon: The steps in an episode.
        names: Words for the states, actions and observations.

    Examples:
        >>> stay = np.stack([np.eye(2), np.eye(2)], axis=1)
        >>> guess = jaxpoac.make_tabular(stay, np.eye(2), np.eye(2), [0.5, 0.5], horizon=3)
        >>> round(exact.optimal_value(guess).value, 6)
        3.0
    """
    transition = traceable_array("transition", transition)
    emission = traceable_array("emission", emission)
    reward = traceable_array("reward", reward)
    start = traceable_array("start", start)

    sizes = check_shape("transition", transition, {}, "S A S", "H S A S")
    sizes = check_shape("emission", emission, sizes, "S O", "A S O")
    sizes = check_shape("reward", reward, sizes, "S A", "H S A")
    check_shape("start", start, sizes, "S")
    for field, table in (("transition", transition), ("emission", emission), ("start", start)):
        if isinstance(table, np.ndarray):
            check_distributions(field, table)

    return Tabular(
        transition, emission, reward, start, *checked_terms(sizes, discount, horizon, names)
    )


def checked_terms(
    sizes: dict[str, int], discount: float, horizon: int | None, names: Names | None
) -> tuple[float, int | None, Names]:
    """What a model has besides its tables, whose axes have these `sizes`."""
    discount = checked_discount(discount)
    if horizon is not None:
        horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
        if horizon > sizes.get("H", horizon):
            raise InputError(f"horizon is {horizon}, but the tables cover {sizes['H']} steps.")
    names = names or Names()
    for field, axis in (("states", "S"), ("actions", "A"), ("observations", "O")):
        given = getattr(names, field)
        if given is not None and not len(given) == len(set(given)) == sizes[axis]:
            raise InputError(f"The names of the {field} must be {sizes[axis]} distinct words.")
    return discount, horizon or sizes.get("H"), names


class FiniteSimulator(Env):
    """Its `_begin` draws first states and observations, from a row of zeros and two uniforms."""

    _begin: Any

    def reset(self, key: PRNGKeyArray) -> tuple[TabularState, Int[Array, ""]]:
        return self._reset(key, ())

    def reset_batch(
        self, key: PRNGKeyArray, episodes: int
    ) -> tuple[TabularState, Int[Array, " N"]]:
        return self._reset(key, (episodes,))

    def _reset(
        self, key: PRNGKeyArray, batch: tuple[int, ...]
    ) -> tuple[TabularState, Int[Array, "*batch"]]:
        zero = jnp.zeros(batch, jnp.int32)
        index, observation = self._begin(zero, uniforms(key, (2, *batch)))
        return TabularState(index, zero), observation


@pytree_dataclass
class TabularSimulator(FiniteSimulator):
    """A tabular model as float32 sampling tables. Batches draw their randomness in bulk."""

    transition: Float[Array, "H S A S"]
    first_emission: Float[Array, "S O"]
    emission: Float[Array, "A S O"]
    reward: Float[Array, "H S A"]
    start: Float[Array, " S"]
    discount: Float[Array, ""]
    horizon: int | None = static()

    @property
    def actions(self) -> int:
        return self.transition.shape[-2]

    @property
    def observations(self) -> int:
        return self.emission.shape[-1]

    def _begin(
        self, row: Int[Array, "*batch"], draws: Float[Array, "2 *batch"]
    ) -> tuple[Array, Array]:
        index = draw(self.start, row, draws[0])
        return index, draw(self.first_emission, index, draws[1])

    def step(
        self, key: PRNGKeyArray, state: TabularState, action: Int[Array, "*batch"]
    ) -> tuple[TabularState, Int[Array, "*batch"], Float[Array, "*batch"]]:
        action = jnp.asarray(action, jnp.int32)
        for_state, for_observation = uniforms(key, (2, *action.shape))
        states = self.transition.shape[-1]

        def row(table: Array) -> Array:
            time = jnp.minimum(state.time, len(table) - 1) if len(table) > 1 else 0
            return (time * states + state.index) * self.actions + action

        index = draw(self.transition, row(self.transition), for_state)
        observation = draw(self.emission, action * states + index, for_observation)
        reward = self.reward.reshape(-1).at[row(self.reward)].get(mode="clip")
        return TabularState(index, state.time + 1), observation, reward

    step_batch = step  # type: ignore[assignment]


@jax.jit
def _simulator(model: Tabular) -> TabularSimulator:
    states, actions, observations = model.states, model.actions, model.observations
    return TabularSimulator(
        transition=thresholds(model.transition).reshape(-1, *model.transition.shape[-3:]),
        # XLA would spend seconds on working out a constant table's sums.
        first_emission=thresholds(
            jax.lax.optimization_barrier(jnp.float32(model.first_emission()))
        ),
        emission=jnp.broadcast_to(thresholds(model.emission), (actions, states, observations)),
        reward=jnp.asarray(model.reward, jnp.float32).reshape(-1, states, actions),
        start=thresholds(model.start),
        discount=jnp.asarray(model.discount, jnp.float32),
        horizon=model.horizon,
    )

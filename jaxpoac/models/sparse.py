"""Tabular models that keep only their nonzero probabilities."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.sparse import csr_array

from jaxpoac.core.env import SimulatedEnv
from jaxpoac.core.errors import InputError, check_fits, memory_limit
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.sampling import SparseThresholds, uniforms
from jaxpoac.models.dynamics import EVERY_STATE, Dynamics, Names, States
from jaxpoac.models.tabular import FiniteSimulator, Tabular, TabularState

_SMALL_CELLS = 2**23
"""Tables up to this size stay dense, whatever they hold."""
_SPARSE_SHARE = 1 / 16
_BYTES_PER_NONZERO, _BYTES_PER_PAIR = 60, 250
"""These allow for the indices that reading and solving build."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class SparseTabular(Dynamics, SimulatedEnv):
    """Row `a*S + s` of `moves` is the law of the next state after action `a` in state `s`.

    The same row of `signals` is the law of the observation when `a` has led to `s`.
    """

    moves: csr_array
    signals: csr_array
    reward: Float[np.ndarray, "S A"]
    start: Float[np.ndarray, " S"]
    discount: float = 1.0
    horizon: int | None = None
    names: Names = dataclasses.field(default_factory=Names)
    visible: int = 1
    start_emits: bool = False
    """If so, `signals` is the same for every action."""

    @property
    def states(self) -> int:
        return len(self.start)

    @property
    def actions(self) -> int:
        return self.reward.shape[1]

    @property
    def observations(self) -> int:
        return self.signals.shape[1]

    @property
    def transition_entries(self) -> int:
        return self.moves.nnz

    @functools.cached_property
    def transition(self) -> Float[np.ndarray, "S A S"]:
        return self._whole("transitions", self.moves).swapaxes(0, 1)

    @functools.cached_property
    def emission(self) -> Float[np.ndarray, "*A S O"]:  # type: ignore[override]
        if self.start_emits:
            return self._whole("emissions", self.signals[: self.states])[0]
        return self._whole("emissions", self.signals)

    @property
    def emits_by_action(self) -> bool:
        return not self.start_emits

    def first_signals(self) -> csr_array:
        """The law of the first observation in each state."""
        if self.start_emits:
            return self.signals[: self.states]
        entries = np.ones(self.states), self.first_observations(), np.arange(self.states + 1)
        return csr_array(entries, (self.states, self.observations))

    def push(
        self, step: int, action: int, beliefs: Float[np.ndarray, "N S"]
    ) -> Float[np.ndarray, "N S"]:
        return beliefs @ self._by_action[action]

    def pull(
        self, step: int, action: int, values: Float[np.ndarray, "N K"], at: States = EVERY_STATE
    ) -> Float[np.ndarray, "N S"]:
        moves = self._by_action[action]
        return ((moves if at is EVERY_STATE else moves[:, at]) @ values.T).T

    def reward_at(self, step: int) -> Float[np.ndarray, "S A"]:
        return self.reward

    def dense(self) -> Tabular:
        tables = self.transition, self.emission, self.reward, self.start
        return Tabular(*tables, self.discount, self.horizon, self.names, self.visible)

    def simulator(self) -> "SparseSimulator":
        return self._simulator

    @functools.cached_property
    def _by_action(self) -> list[csr_array]:
        firsts = range(0, self.moves.shape[0], self.states)
        return [self.moves[first : first + self.states] for first in firsts]

    @functools.cached_property
    def _simulator(self) -> "SparseSimulator":
        tables = self.moves, self.signals, self.first_signals(), csr_array(self.start[None])
        # The first call may come from inside a trace, which must not end up in the cache.
        with jax.ensure_compile_time_eval():
            moves, signals, first_signals, start = map(SparseThresholds.of, tables)
            reward, discount = jnp.float32(self.reward.T), jnp.float32(self.discount)
        return SparseSimulator(moves, signals, first_signals, start, reward, discount, self.horizon)

    def _whole(self, what: str, rows: csr_array) -> Float[np.ndarray, "A S K"]:
        check_fits(
            f"This work needs dense tables, and the {what} of {self.states:,} states",
            8 * rows.shape[0] * rows.shape[1],
            "Learning, simulation and solving with no `horizon` need only the nonzeros.",
        )
        return rows.toarray().reshape(-1, self.states, rows.shape[1])


@pytree_dataclass
class SparseSimulator(FiniteSimulator):
    """With the same key, it draws what `TabularSimulator` would, up to rounding."""

    moves: SparseThresholds
    signals: SparseThresholds
    first_signals: SparseThresholds
    start: SparseThresholds
    reward: Float[Array, "A S"]
    discount: Float[Array, ""]
    horizon: int | None = static()

    @property
    def actions(self) -> int:
        return len(self.reward)

    @property
    def observations(self) -> int:
        return self.signals.width

    def _begin(
        self, row: Int[Array, "*batch"], draws: Float[Array, "2 *batch"]
    ) -> tuple[Array, Array]:
        index = self.start.draw(row, draws[0])
        return index, self.first_signals.draw(index, draws[1])

    def step(
        self, key: PRNGKeyArray, state: TabularState, action: Int[Array, "*batch"]
    ) -> tuple[TabularState, Int[Array, "*batch"], Float[Array, "*batch"]]:
        first = jnp.asarray(action, jnp.int32) * self.reward.shape[1]
        for_state, for_observation = uniforms(key, (2, *first.shape))
        index = self.moves.draw(first + state.index, for_state)
        observation = self.signals.draw(first + index, for_observation)
        reward = self.reward.reshape(-1).at[first + state.index].get(mode="clip")
        return TabularState(index, state.time + 1), observation, reward

    step_batch = step  # type: ignore[assignment]


def check_nonzeros(what: str, count: float) -> None:
    check_fits(what, _BYTES_PER_NONZERO * count, "Only its nonzero entries are counted.")


def sparse_form(model: Dynamics) -> SparseTabular:
    if isinstance(model, SparseTabular):
        return model
    if model.signed or model.time_varying:
        raise InputError("This needs tables of probabilities that do not vary with time.")
    dense: Any = model.dense()
    transition, emission = dense.transition.swapaxes(0, 1), model.later_emission()
    nonzeros = int(np.count_nonzero(transition) + np.count_nonzero(emission))
    check_nonzeros(f"A sparse form of these {model.states:,} states", nonzeros)
    tables = _rows(transition), _rows(emission), dense.reward, dense.start
    terms = float(dense.discount), dense.horizon, model.names, model.visible
    return SparseTabular(*tables, *terms, start_emits=not model.emits_by_action)


def check_pairs(states: int = 1, actions: int = 1, observations: int = 1) -> None:
    """Refuse a model for its sizes alone."""
    sizes = {"states": states, "actions": actions, "observations": observations}
    known = " and ".join(f"{size:,} {name}" for name, size in sizes.items() if size > 1)
    check_fits(
        f"A model of {known}",
        _BYTES_PER_PAIR * max(states * actions, observations),
        "Even a sparse one keeps something for each state and action.",
    )


def suits_dense(cells: int, nonzeros: int) -> bool:
    return cells <= _SMALL_CELLS or nonzeros > _SPARSE_SHARE * cells


def best_form(model: Dynamics) -> Dynamics:
    """The same model: sparse if its tables are large and mostly zero, and otherwise dense."""
    cells = model.actions * model.states * (model.states + model.observations)
    if isinstance(model, SparseTabular):
        dense = suits_dense(cells, model.moves.nnz + model.signals.nnz)
        return model.dense() if dense and 8 * cells <= memory_limit() else model
    if model.time_varying or cells <= _SMALL_CELLS:
        return model
    tables = model.dense().transition, model.later_emission()
    return model if suits_dense(cells, sum(map(np.count_nonzero, tables))) else sparse_form(model)


def _rows(table: Float[np.ndarray, "A S K"]) -> csr_array:
    action, state, outcome = cells = np.nonzero(table)
    actions, states, outcomes = table.shape
    return csr_array(
        (table[cells], (action * states + state, outcome)), (actions * states, outcomes)
    )

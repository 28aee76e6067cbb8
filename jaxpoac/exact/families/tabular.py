"""POMDPs with finitely many hidden states."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxpoac.core.env import horizon_of
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.rows import Rows
from jaxpoac.core.spaces import Discrete
from jaxpoac.exact.families.base import Diagnosis, FileForm
from jaxpoac.exact.families.discrete import DiscreteFamily
from jaxpoac.exact.families.policy_rows import policy_rows
from jaxpoac.exact.families.tabular_diagnosis import diagnose
from jaxpoac.memory.windows import Windows
from jaxpoac.models.dynamics import Dynamics, Names
from jaxpoac.models.maze import Maze
from jaxpoac.models.sparse import best_form
from jaxpoac.models.tabular import Tabular, make_tabular

_QUICK_MULTIPLY_ADDS = 2e9


class TabularFamily(DiscreteFamily[Dynamics]):
    """However the transitions are stored."""

    @property
    def names(self) -> Names:
        return self.model.names

    @property
    def state_space(self) -> Discrete:
        return Discrete(self.model.states)

    @property
    def time_varying(self) -> bool:
        return self.model.time_varying

    def with_horizon(self, horizon: int) -> Dynamics:
        if horizon > (steps := self.model.covered_steps or horizon):
            raise InputError(f"horizon is {horizon}, but the tables cover {steps} steps.")
        return super().with_horizon(horizon)

    def as_dynamics(self) -> Dynamics:
        return self.model.dynamics()

    def as_tabular(self) -> Tabular:
        dense = self.model.dense()
        tables = dense.transition, dense.emission, dense.reward, dense.start
        return Tabular(*tables, dense.discount, dense.horizon, self.names, self.model.visible)

    def reference_value(self, memory: int, only_if_quick: bool) -> float | None:
        if only_if_quick and not self._is_quick(memory):
            return None
        return super().reference_value(memory, only_if_quick)

    def diagnose(self) -> Diagnosis:
        return self._over_a_horizon(diagnose)

    def policy_rows(self, policy: object) -> Rows:
        return policy_rows(self.model, policy)

    def _is_quick(self, memory: int) -> bool:
        """By one pass over the steps, windows and states. Never by the clock, so it repeats."""
        model = self.model
        cells = horizon_of(model) * Windows(model.observations, model.actions, memory).count
        return cells * model.states * (model.states + model.actions) <= _QUICK_MULTIPLY_ADDS


def checked_visible(model: Dynamics, visible: Any) -> Dynamics:
    count = check_count("visible", np.squeeze(visible)[()])
    if count > 1 and (
        model.states % count or model.observations % count or not model.emits_by_action
    ):
        raise InputError(
            "visible must divide the numbers of states and observations, and needs emissions that "
            "depend on the action."
        )
    return dataclasses.replace(model, visible=count)  # type: ignore[type-var]


def _from_tables(visible: Any = 1, **tables: Any) -> Dynamics:
    return best_form(checked_visible(make_tabular(**tables), visible))


class DenseFamily(TabularFamily):
    file_form = FileForm(
        ("transition", "emission", "reward", "start"), _from_tables, ("visible",), named=True
    )

    def arrays(self) -> Mapping[str, Any]:
        visible = self.model.visible
        return {**super().arrays(), "visible": visible if visible > 1 else None}


class MazeFamily(DenseFamily):
    def __init__(self, maze: Maze) -> None:
        super().__init__(maze.tabular())

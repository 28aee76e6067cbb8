"""POMDPs with finitely many hidden states."""

from jaxpoac.core.env import horizon_of
from jaxpoac.core.errors import InputError
from jaxpoac.core.rows import Rows
from jaxpoac.core.spaces import Discrete
from jaxpoac.exact.families.base import Diagnosis, FileForm
from jaxpoac.exact.families.discrete import DiscreteFamily
from jaxpoac.exact.families.policy_rows import policy_rows
from jaxpoac.exact.families.tabular_diagnosis import diagnose
from jaxpoac.memory.windows import Windows
from jaxpoac.models.dynamics import Dynamics, Names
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

    def as_tabular(self) -> Tabular:
        dense = self.model.dense()
        tables = dense.transition, dense.emission, dense.reward, dense.start
        return Tabular(*tables, dense.discount, dense.horizon, self.names)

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


class DenseFamily(TabularFamily):
    file_form = FileForm(("transition", "emission", "reward", "start"), make_tabular, named=True)

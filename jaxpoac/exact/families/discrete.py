"""The answers that follow from a model's `Dynamics`."""

from collections.abc import Sequence
from typing import Any, TypeVar

from jaxpoac.core.env import Env, is_endless
from jaxpoac.core.errors import InputError, check_fits
from jaxpoac.exact import ascent, candidates, evaluation, planning, predictive
from jaxpoac.exact.discounted.evaluation import endless_uniform_value, endless_value
from jaxpoac.exact.families.base import Family
from jaxpoac.exact.graphs import graph_value
from jaxpoac.models.dynamics import DiscreteModel
from jaxpoac.models.psr import PSR
from jaxpoac.policies.base import WindowPolicy
from jaxpoac.policies.finite import FiniteClasses
from jaxpoac.policies.graphs import GraphPolicy
from jaxpoac.policies.tables import StationaryPolicy

Model = TypeVar("Model", bound=DiscreteModel)


class DiscreteFamily(Family[Model]):
    def as_psr(self) -> PSR:
        return predictive.belief_operators(self.model)

    def value(self, policy: Any) -> Any:
        if isinstance(policy, GraphPolicy):
            return graph_value(self.model, policy)
        if isinstance(policy, StationaryPolicy):
            if is_endless(self.model):
                return endless_value(self.model, policy)
            size = 24 * self.model.horizon * policy.probs.size
            check_fits("This policy's table at every step", size, "Lower `horizon`.")
            policy = policy.over(self.model.horizon)
        if not isinstance(policy, WindowPolicy) and hasattr(policy, "act"):
            raise InputError(
                "Only window policies and graphs have exact values. Use `simulated_value`."
            )
        # A Flax actor on discrete windows has a table. Naming its class would load Flax.
        return evaluation.value(self.model, policy.table() if hasattr(policy, "table") else policy)

    def uniform_value(self) -> float:
        if is_endless(self.model):
            return endless_uniform_value(self.model)
        return evaluation.uniform_value(self.model)

    def optimal_value(self, effort: float) -> planning.Optimum:
        return planning.optimal_value(self.model, effort=effort)

    def optimal_policy(self, effort: float) -> tuple[planning.Optimum, GraphPolicy]:
        optimum, policy = planning.plan(self.model, effort)
        return optimum, policy()

    def best_memory_policy(self, memory: int, **search: Any) -> ascent.MemoryOptimum:
        return ascent.best_memory_policy(self.model, memory, **search)

    def variants(self, count: int, seed: int) -> list[Any]:
        return candidates.model_variants(self.model, count, seed)

    def classes(self, models: Sequence[Env], memory: int, **critics: Any) -> FiniteClasses:
        return candidates.classes_from_models(models, memory, **critics)

    def check_classes_suit(self, search: str) -> None:
        """Every search takes tables."""

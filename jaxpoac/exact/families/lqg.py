"""Linear dynamics with quadratic costs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.core.errors import InputError
from jaxpoac.core.rows import figure
from jaxpoac.core.spaces import Box
from jaxpoac.exact import lqg, lqg_links
from jaxpoac.exact.ascent import MemoryOptimum
from jaxpoac.exact.families.base import Diagnosis, Family, FileForm
from jaxpoac.exact.lqg_links import smallest_future
from jaxpoac.exact.planning import Optimum
from jaxpoac.models.lqg import LAYOUTS, LQG, make_lqg
from jaxpoac.policies.quadratics import QuadraticClasses

_MOST_MEMORY = 3
_MOST_WORK = 2e7
_NEAR_OPTIMAL = 1.01


class LQGFamily(Family[LQG]):
    file_form = FileForm(tuple(LAYOUTS)[:-1], make_lqg, optional=("start_covariance",))
    default_variants = 16

    @property
    def state_space(self) -> Box:
        return Box((self.model.states,))

    def value(self, policy: Any) -> Any:
        return lqg.value(self.model, policy)

    def uniform_value(self) -> float:
        return lqg.zero_action_value(self.model)

    def optimal_value(self, effort: float) -> Optimum:
        return lqg.optimal_value(self.model)

    def optimal_policy(self, effort: float) -> tuple[Optimum, Any]:
        found = self.best_memory_policy(horizon_of(self.model) - 1)
        if not found.certified:
            raise InputError("No gains were found that meet the optimum. Pass `memory`.")
        return self.optimal_value(effort), found.policy

    def best_memory_policy(self, memory: int, **search: Any) -> MemoryOptimum:
        return lqg.best_memory_policy(self.model, memory)

    def variants(self, count: int, seed: int) -> list[LQG]:
        return lqg_links.model_variants(self.model, count, seed)

    def classes(self, models: Sequence[Env], memory: int, **critics: Any) -> QuadraticClasses:
        if critics["future_policy"] is not None or critics["decodable"]:
            raise InputError(
                "`future_policy` and `decodable` do not apply to an LQG. Leave them out."
            )
        return lqg_links.classes_from_models(models, memory, critics["future"])

    def check_classes_suit(self, search: str) -> None:
        """Candidates give gains and quadratic forms."""

    def diagnose(self) -> Diagnosis:
        return self._over_a_horizon(_diagnose)


def _diagnose(model: LQG, span: str) -> Diagnosis:
    growth, future = float(np.abs(np.linalg.eigvals(model.A)).max()), smallest_future(model)
    rank = int(np.linalg.matrix_rank(model.C))
    facts: dict[str, Any] = {"spectral_radius": growth, "emission_rank": rank}
    links = f"exist with `future={future}`" if future else "none: part of the state never shows"
    rows = [
        ("Left alone", f"the state's largest mode is multiplied by {growth:.3g} each step"),
        ("Sensor", f"C has rank {rank} of {model.states}"),
        ("Links", links),
    ]
    values, memory = [], None
    try:
        idle, optimum = lqg.zero_action_value(model), lqg.optimal_value(model).value
        facts |= {"uniform_value": idle, "optimal_value": optimum}
        rows += [
            ("Zero action", figure(idle)),
            ("Any memory", f"{figure(optimum)} (Kalman-Riccati)"),
        ]
        for memory in range(_MOST_MEMORY + 1):
            size = model.states + (memory + 1) * (len(model.C) + len(model.R))
            if model.horizon * (size**3 + 30_000) > _MOST_WORK:  # type: ignore[operator]
                rows.append((f"Memory {memory}", "skipped: too slow at this size"))
                break
            value = lqg.best_memory_policy(model, memory).value
            values.append({"memory": memory, "value": value})
            rows.append((f"Memory {memory}", f"at least {figure(value)}"))
            if value >= _NEAR_OPTIMAL * optimum:
                break
    except InputError as error:
        rows.append(("Values", f"skipped. {error}"))
    facts |= {"memory_values": values, "suggested_memory": memory, "suggested_future": future}
    advice = (
        f"`future={future or 1}`" if memory is None else f"`memory={memory}` `future={future or 1}`"
    )
    return Diagnosis(facts, {f"Diagnostics, {span}": rows, "Advice": [("Use", advice)]})

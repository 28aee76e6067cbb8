"""What needs a model, in float64: evaluation, planning, link functions and the theorems."""

from jaxpoac.exact import theorems
from jaxpoac.exact.discounted.solver import solve
from jaxpoac.exact.evaluation import occupancy
from jaxpoac.exact.families import (
    best_memory_policy,
    classes_from_models,
    core_tests,
    model_variants,
    optimal_value,
    to_psr,
    uniform_value,
    value,
)
from jaxpoac.exact.links import link_functions, link_residual
from jaxpoac.exact.residuals import discriminators_from_models
from jaxpoac.exact.simulation import simulated_value

__all__ = [
    "best_memory_policy",
    "classes_from_models",
    "core_tests",
    "discriminators_from_models",
    "link_functions",
    "link_residual",
    "model_variants",
    "occupancy",
    "optimal_value",
    "simulated_value",
    "solve",
    "theorems",
    "to_psr",
    "uniform_value",
    "value",
]

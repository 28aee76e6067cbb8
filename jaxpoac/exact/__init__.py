"""Exact answers for tabular models, in float64: evaluation, planning and link functions."""

from jaxpoac.exact.ascent import MemoryOptimum, best_memory_policy
from jaxpoac.exact.candidates import classes_from_models, model_variants
from jaxpoac.exact.evaluation import occupancy, uniform_value, value
from jaxpoac.exact.links import Links, link_functions, link_residual
from jaxpoac.exact.planning import Optimum, optimal_value

__all__ = [
    "Links",
    "MemoryOptimum",
    "Optimum",
    "best_memory_policy",
    "classes_from_models",
    "link_functions",
    "link_residual",
    "model_variants",
    "occupancy",
    "optimal_value",
    "uniform_value",
    "value",
]

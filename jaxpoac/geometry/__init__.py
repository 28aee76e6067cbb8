"""The set of value functions that memoryless stochastic policies reach in a discounted POMDP."""

from jaxpoac.geometry.augment import fully_observable, prepare
from jaxpoac.geometry.bellman import tables, values
from jaxpoac.geometry.boxes import best_anchors, parametric_system, zonotope
from jaxpoac.geometry.certify import certify_optimum
from jaxpoac.geometry.determinants import contains_exactly
from jaxpoac.geometry.maxima import landscape, optimum_by_start
from jaxpoac.geometry.membership import Verdict, contains
from jaxpoac.geometry.observable import contains_fully_observable, value_line
from jaxpoac.geometry.pictures import picture
from jaxpoac.geometry.polynomials import boundary_polynomials
from jaxpoac.geometry.stationary import best_stationary_policy

__all__ = [
    "Verdict",
    "best_anchors",
    "best_stationary_policy",
    "boundary_polynomials",
    "certify_optimum",
    "contains",
    "contains_exactly",
    "contains_fully_observable",
    "fully_observable",
    "landscape",
    "optimum_by_start",
    "parametric_system",
    "picture",
    "prepare",
    "tables",
    "value_line",
    "values",
    "zonotope",
]

"""Exact answers for tabular models, in float64: evaluation, planning and link functions."""

from jaxpoac.exact.evaluation import occupancy, uniform_value, value

__all__ = ["occupancy", "uniform_value", "value"]

"""Discounted models with no horizon."""

"""Optimistic actor-critic learning under partial observability, in JAX."""

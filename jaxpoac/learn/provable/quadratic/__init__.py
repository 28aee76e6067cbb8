"""The search over linear policies and quadratic critics."""

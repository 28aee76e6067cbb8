"""Policies, and finite classes of policies and critics."""

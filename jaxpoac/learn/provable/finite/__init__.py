"""Searches over finite classes of policies and critics."""

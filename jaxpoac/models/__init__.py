"""Environments whose dynamics are known."""

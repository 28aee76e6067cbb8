"""Logs as people have them."""

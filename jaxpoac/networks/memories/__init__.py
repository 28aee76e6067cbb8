"""Memories with parameters."""

"""Environments and callbacks that users write."""

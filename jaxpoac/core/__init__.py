"""Spaces, the environment protocol, trajectories, errors and pytree helpers."""

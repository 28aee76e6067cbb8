"""The adapter for Gymnasium. Subprocesses import this folder, so this file loads no JAX."""

"""The environment interface, model families and named tasks."""

"""The named tasks."""
